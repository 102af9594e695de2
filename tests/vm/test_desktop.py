"""Real greeters and a real locker, under pam_faillock. build/vm/screenshots shows each step."""

import time

import pytest

from login_rig import PIN
from vm.home import PASSWORD, PIN_PROMPT

pytestmark = pytest.mark.slow

AS_ADA = "runuser -u ada -- env XDG_RUNTIME_DIR=/run/user/1000 DISPLAY= timeout 120"
LOOKUP = f"{AS_ADA} secret-tool lookup service mail"
GREETERS = {"sddm": "sddm-greeter", "lightdm": "lightdm-gtk-gre", "gdm": "gnome-shell"}


def greet(machine, name):
    """Start a greeter, and get to the field that takes Ada's PIN."""
    program = machine.run(f"command -v {name}3 || command -v {name}")
    machine.run(f"echo {program} >/etc/X11/default-display-manager; systemctl start {name}")
    machine.wait(f"pgrep -x {GREETERS[name]}")
    machine.settle()
    if name == "sddm":
        machine.click(0.6, 0.61)
    else:
        machine.type("ada\n" if name == "lightdm" else "\n")
    machine.settle()
    machine.screenshot(f"{name} asks")


def submit(machine, text):
    """Type into the field, and give the daemon's line about it."""
    before = len(machine.journal())
    machine.type(f"{text}\n")
    return machine.next_in_journal(before)


def miss_three_times(machine):
    """As many as lock an account. Only the first takes the daemon's whole timeout."""

    def miss(outcome):
        assert outcome in submit(machine, PIN)
        machine.settle()
        machine.press("ctrl", "u")  # SDDM keeps what was typed

    machine.show("stranger")
    miss("no-match")
    with machine.unplugged():
        for _ in range(2):
            miss("cannot find a camera")
    assert machine.strikes() == 0


def in_session(machine, name):
    machine.wait("pgrep -u ada -x xterm")
    machine.settle()
    machine.screenshot(f"{name} has logged in")


def test_sddm_misses_cost_no_strike_and_the_password_opens_a_keyring(machine):
    greet(machine, "sddm")
    miss_three_times(machine)
    assert not machine.succeeds("journalctl -b | grep 'pam_unix(sddm:auth)'")
    assert "is-password" in submit(machine, PASSWORD)
    in_session(machine, "sddm, by password,")
    machine.run("test -s ~ada/.local/share/keyrings/login.keyring")


def test_a_secret_goes_into_the_keyring(machine):
    greet(machine, "lightdm")
    with machine.unplugged():
        assert "cannot find a camera" in submit(machine, PIN)
    machine.settle()
    machine.screenshot("lightdm falls back")
    machine.type(f"{PASSWORD}\n")
    in_session(machine, "lightdm, by password,")
    machine.run(f"echo -n s3cret | {AS_ADA} secret-tool store --label=mail service mail")
    assert machine.strikes() == 0


def test_the_keyring_is_locked_without_a_greeter(machine):
    machine.log_in((PIN_PROMPT, PASSWORD))
    assert "s3cret" not in machine.attempt(LOOKUP)[1]


@pytest.mark.parametrize("name", GREETERS)
def test_a_face_logs_in_and_unlocks_the_keyring(machine, name):
    greet(machine, name)
    assert submit(machine, PIN) == "login 'ada' from uid 0: ok"
    in_session(machine, name)
    assert machine.run(LOOKUP) == "s3cret"


def test_swaylock_waits_costs_no_strike_and_reseals(machine):
    machine.run("echo 'bindsym F1 exec swaylock' >~ada/sway")
    greet(machine, "lightdm")
    assert "is-password" in submit(machine, PASSWORD)
    machine.wait("pgrep -u ada -x xterm")
    machine.settle()
    machine.click(0.1, 0.1)
    machine.type("WLR_RENDERER=pixman sway -c sway\n")  # in a window: it cannot drive qemu's VGA
    machine.wait("ls /run/user/1000/sway-ipc*")

    def lock():
        time.sleep(5)  # its desktop is blank
        before = machine.journal()
        machine.press("f1")
        machine.wait("pgrep swaylock")
        machine.settle()
        assert machine.journal() == before

    lock()
    miss_three_times(machine)
    machine.screenshot("swaylock stays locked")
    assert machine.succeeds("pgrep swaylock")
    with machine.changed_password() as password:
        assert "is-password" in submit(machine, password)
        machine.wait("! pgrep swaylock")
        lock()
        assert submit(machine, PIN).endswith("from uid 1000: ok")
        machine.wait("! pgrep swaylock")
