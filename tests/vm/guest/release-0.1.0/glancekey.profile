Name: glancekey face login
Default: no
Priority: 260
Auth-Type: Primary
Auth:
	[success=end default=ignore]	pam_glancekey.so
