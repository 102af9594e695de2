#!/bin/sh
# Makes the bare Debian into Ada's machine, with pam_faillock. Nothing here concerns glancekey.
set -eu
useradd --create-home --shell /bin/bash --groups sudo ada
echo 'ada:first horse' | chpasswd
echo 'Defaults timestamp_timeout=0' >/etc/sudoers.d/always-ask
echo 'LOGIN_TIMEOUT 600' >>/etc/login.defs

profile() {
    printf 'Name: %s\nDefault: yes\nPriority: %s\nAuth-Type: Primary\nAuth:\n\t%s\n' "$@" \
        >"/usr/share/pam-configs/$1"
}
profile faillock-before 1024 'requisite pam_faillock.so preauth'
profile faillock-after 0 '[default=die] pam_faillock.so authfail'
pam-auth-update --package

# One session for every greeter, with nothing in it but a terminal.
rm -f /usr/share/xsessions/* /usr/share/wayland-sessions/* /etc/X11/default-display-manager
mkdir -p /usr/share/xsessions /etc/sddm.conf.d
printf '[Desktop Entry]\nName=Terminal\nType=Application\nExec=xterm -bg white -fg black\n' \
    >/usr/share/xsessions/terminal.desktop
printf '[General]\nInputMethod=\nGreeterEnvironment=QT_QUICK_BACKEND=software\n' \
    >/etc/sddm.conf.d/plain.conf

# A greeter that draws in software would take half of the one CPU from a login.
systemctl set-property system.slice CPUWeight=1000

su ada -c 'ssh-keygen -qt ed25519 -N "" -f ~/.ssh/id_ed25519 &&
    cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys &&
    echo StrictHostKeyChecking no >~/.ssh/config'
echo 'ListenAddress 127.0.0.1' >/etc/ssh/sshd_config.d/loopback.conf
