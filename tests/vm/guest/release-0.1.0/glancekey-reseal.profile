Name: glancekey: seal a changed password at the next login
Default: no
Priority: 0
Auth-Type: Additional
Auth:
	optional	pam_glancekey.so reseal
