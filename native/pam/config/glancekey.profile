Name: glancekey face login
Default: no
Priority: 800
Auth-Type: Primary
Auth:
	[success=end auth_err=die default=ignore]	pam_glancekey.so
