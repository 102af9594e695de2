#!/bin/sh
# What 0.1.0's login.md left on a machine. The units and PAM files are that release's own; the
# module is today's, and the daemon only sleeps.
set -eu
cd "$(dirname "$0")"
install -Dm644 -t /opt/glancekey/models /mnt/models/*.onnx
mkdir /opt/glancekey/bin
printf '#!/bin/sh\nexec sleep infinity\n' >/opt/glancekey/bin/glancekey
chmod +x /opt/glancekey/bin/glancekey
cp /root/pam_glancekey.so /usr/lib/x86_64-linux-gnu/security
install -m644 password-stack /etc/pam.d/glancekey
install -Dm644 -t /usr/local/lib/systemd/system glancekey.service glancekey.socket
install -m644 glancekey.profile /usr/share/pam-configs/glancekey
install -m644 glancekey-reseal.profile /usr/share/pam-configs/glancekey-reseal
cp -a /mnt/old-store /var/lib/glancekey
echo "OPTIONS=\"$*\"" >/etc/default/glancekey
systemctl daemon-reload
systemctl enable --now glancekey.socket glancekey.service
pam-auth-update --enable glancekey glancekey-reseal
