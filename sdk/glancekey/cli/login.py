"""`glancekey login`: the daemon's client, and the switch for PAM."""

import argparse
import os
import pwd
from pathlib import Path

from glancekey.basics import text
from glancekey.cli import common, terminal
from glancekey.cli.common import Result, Runner
from glancekey.daemon import client, installation, protocol
from glancekey.daemon.protocol import Reply, Request, Status, Verb
from glancekey.errors import BadInput, NoMatch
from glancekey.pipeline.frames import PROMPTS

_VERBS = {
    "enroll": Verb.ENROLL,
    "enrol": Verb.ENROLL,
    "test": Verb.LOGIN,
    "seal": Verb.SEAL,
    "change-pin": Verb.CHANGE_PIN,
    "add-look": Verb.ADD_LOOK,
    "upgrade": Verb.UPGRADE,
    "status": Verb.STATUS,
    "revoke": Verb.REVOKE,
}
_ENROLLED = Status.OK, Status.NEEDS_PIN
_PATIENCE = 300.0  # the daemon bounds its own work; this is for one that hangs


def login(parser: argparse.ArgumentParser) -> Runner:
    """Manage face login through the daemon. Root may name any user.

    setup       get the models, find a camera, start the daemon, enrol and test; use sudo at first
    enable      offer face login wherever this machine asks for a password (root)
    disable     stop offering it, and keep the enrolments (root)
    enroll      enrol at the camera and seal the login password
    test        try a login
    change-pin  change the PIN
    add-look    let another look, such as glasses, log in too
    upgrade     strengthen an old enrolment and keep its key; one new look replaces all others
    seal        seal a changed login password now, not at its next use
    status      say whether a face login would be offered, and whether to upgrade
    revoke      destroy the enrolment and the sealed password
    """
    parser.add_argument("action", choices=["setup", "enable", "disable", *_VERBS], metavar="ACTION")
    parser.add_argument("user", nargs="?", help="(default: you)")
    parser.add_argument(
        "--password-fd",
        type=int,
        metavar="N",
        help="read the login password as one line from this file descriptor, before the PIN",
    )
    common.add_pin(parser)
    common.add_pin(parser, "new-")
    parser.add_argument("--camera", metavar="SOURCE", help="for setup: this one, not the best")
    parser.add_argument(
        "--from",
        dest="source",
        type=Path,
        metavar="FOLDER",
        help="for setup: take the models from here, not the hub",
    )
    parser.add_argument(
        "--socket",
        type=Path,
        default=protocol.SOCKET,
        metavar="PATH",
        help="the daemon's socket (default: %(default)s)",
    )
    return _run


def _run(args: argparse.Namespace) -> Result:
    if args.action != "setup" and (args.camera or args.source):
        raise BadInput("--camera and --from are for `glancekey login setup`")
    if args.action != "change-pin" and (args.no_new_pin or args.new_pin_fd is not None):
        raise BadInput("a new PIN is for `glancekey login change-pin`")
    if args.action in ("enable", "disable"):
        return _switch(args)
    if args.action == "setup":
        return _setup(args)
    verb, user = _VERBS[args.action], args.user or _own_name()
    reply = _succeed(args, _request(args, verb, user))
    # Root's successful login carries the password, which must not be shown.
    outcome = "match" if verb is Verb.LOGIN else reply.text.decode(errors="replace")
    data: dict[str, object] = {"user": user, "status": reply.status, "message": outcome}
    if verb is Verb.STATUS:
        data["weaker"] = _is_weaker(reply)
    return Result(f"{user}: {outcome}", data)


def _is_weaker(status: Reply) -> bool:
    return protocol.WEAKER.encode() in status.text


def _switch(args: argparse.Namespace) -> Result:
    if args.user:
        raise BadInput(f"{args.action} is for the whole machine, and takes no user")
    _require_root_and_units(args.action)
    installation.switch(args.action == "enable")
    stacks = [str(path) for path in installation.stacks()]
    state = "face login is on; keep a root shell open until a login has worked"
    if args.action == "disable":
        state = f"remove it by hand from {', '.join(stacks)}" if stacks else "face login is off"
    return Result(state, {"stacks": stacks})


def _setup(args: argparse.Namespace) -> Result:
    user = args.user or person()
    # Once the daemon runs, further users need no root.
    if not os.geteuid() or args.camera or args.source or not args.socket.exists():
        from glancekey.cli import login_machine

        _require_root_and_units("setup")
        login_machine.prepare(args.camera, args.source)
    if _ask(args, Request(Verb.STATUS, user)).status is Status.NOT_ENROLLED:
        enrolment = _request(args, Verb.ENROLL, user)
        terminal.note("Enrolling: look at the camera, and turn your head as it asks.")
        terminal.note(_succeed(args, enrolment).text.decode(errors="replace"))
        test = Request(Verb.LOGIN, user, enrolment.pin)
    else:
        test = _request(args, Verb.LOGIN, user)
    terminal.note(f"{user} is enrolled. Testing: look at the camera.")
    _succeed(args, test)
    on = bool(installation.stacks())
    step = "face login is on" if on else "turn it on with `sudo glancekey login enable`"
    return Result(f"{user}: the test login worked; {step}", {"user": user, "enabled": on})


def _require_root_and_units(action: str) -> None:
    if not installation.is_installed():
        raise BadInput("the daemon and the PAM module are not installed; login.md says how")
    if os.geteuid():
        raise BadInput(f"this needs root: run `sudo glancekey login {action}`")


def _request(args: argparse.Namespace, verb: Verb, user: str) -> Request:
    """Asks the person for what the verb needs, once the daemon has said that it is of use."""
    if verb is Verb.STATUS:
        return Request(verb, user)
    if verb is Verb.REVOKE:
        return Request(verb, user, password=_password(args, user) if os.geteuid() else b"")
    if verb is Verb.ENROLL:
        status = _succeed(args, Request(Verb.STATUS, user), (*_ENROLLED, Status.NOT_ENROLLED))
        if status.status in _ENROLLED:
            raise BadInput(f"{user} is enrolled already; `glancekey login revoke` ends that")
        return Request(verb, user, password=_password(args, user), pin=_pin(args, new=True))
    status = _succeed(args, Request(Verb.STATUS, user))
    if verb is Verb.UPGRADE and not _is_weaker(status):
        return Request(verb, user)  # the daemon only says why there is nothing to do
    password = b"" if verb is Verb.LOGIN else _password(args, user)
    pin = _pin(args) if status.status is Status.NEEDS_PIN else None
    new_pin = _pin(args, "new-", new=True) if verb is Verb.CHANGE_PIN else None
    return Request(verb, user, pin, password, new_pin)


def _password(args: argparse.Namespace, user: str) -> bytes:
    what = f"Login password of {user}"
    return protocol.raw(common.read_hidden(what, args.password_fd, "pass --password-fd N"))


def _pin(args: argparse.Namespace, prefix: str = "", *, new: bool = False) -> str | None:
    pin = common.read_pin(args, prefix, confirm=new)
    if pin == "":
        raise BadInput(f"the PIN is empty; pass --no-{prefix}pin to do without one")
    if new and pin:
        text.new_pin(pin)
    return pin


def _ask(args: argparse.Namespace, request: Request) -> Reply:
    show_fault = common.hints()

    def feedback(hint: str) -> None:
        if hint == protocol.CHANGE_LOOK:
            seconds = protocol.CHANGE_LOOK_SECONDS
            terminal.note(f"Recognised. Change your look now; you have {seconds} s.")
        elif hint in PROMPTS:
            terminal.note(hint)
        else:
            show_fault(hint)

    return client.ask(request, args.socket, feedback=feedback, timeout=_PATIENCE)


def _succeed(
    args: argparse.Namespace, request: Request, good: tuple[Status, ...] = _ENROLLED
) -> Reply:
    if (reply := _ask(args, request)).status in good:
        return reply
    cause = {
        Status.IS_PASSWORD: "that is the login password, not the PIN",
        Status.STALE: "the sealed password is out of date; run `glancekey login seal`",
    }.get(reply.status, reply.text.decode(errors="replace"))
    refused = reply.status in (Status.REFUSED, Status.NOT_ENROLLED)
    raise client.DaemonError(cause) if refused else NoMatch(cause)


def person() -> str:
    """Who is at the keyboard, also under sudo."""
    return (not os.geteuid() and os.environ.get("SUDO_USER")) or _own_name()


def _own_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        raise BadInput("your user id has no account; name a user") from None
