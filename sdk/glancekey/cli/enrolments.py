"""Commands that make, use and change an enrolment."""

import argparse
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path

from glancekey.cli import common, session
from glancekey.cli.common import Result, Runner
from glancekey.cli.session import Session
from glancekey.enroller import Enroller
from glancekey.keys import Key
from glancekey.pipeline.images import Image
from glancekey.store import Store


def enroll(parser: argparse.ArgumentParser) -> Runner:
    """Enrol a user from five images (three at least) or a camera.

    example: glancekey enroll ada photos/*.jpg --recovery-code
    """
    session.add_arguments(parser)
    parser.add_argument(
        "--recovery-code",
        action=argparse.BooleanOptionalAction,
        help="also print a code that gives the key by itself (default: offer it on a terminal)",
    )

    def run(args: argparse.Namespace) -> Result:
        store = common.open_store(args)
        secret = common.read_device_secret(args)
        enroller = Enroller(common.load_bundle(args), store, device_secret=secret)
        pin = common.read_pin(args, confirm=True)
        wanted = args.recovery_code
        if wanted is None and sys.stdin.isatty() and sys.stdout.isatty() and not args.json:
            question = "Print a recovery code, for when the biometric fails? [Y/n] "
            wanted = not input(question).lower().startswith("n")
        with common.open_images(args) as images:
            key = enroller.enroll(args.user, images, pin=pin, feedback=common.hints())
        return _report("enrolled", store, args.user, enroller, key if wanted else None)

    return run


def verify(parser: argparse.ArgumentParser) -> Runner:
    """Check a user against their enrolment. The exit status is 0 for a match and 1 for none.

    example: glancekey verify ada a.jpg b.jpg c.jpg
    """
    session.add_arguments(parser)
    session.add_recovery(parser)
    parser.add_argument(
        "--derive", metavar="LABEL", help="print the 32-byte key for this label, in hexadecimal"
    )

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        key, data = login.key(), {"user": login.user, "match": True}
        if args.derive is None:
            return Result(f"verified {login.user}", data)
        derived = key.derive(args.derive).hex()
        return Result(derived, data | {"key": derived})

    return run


def rotate(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user, then give them a new instance and key in one step.

    Sealed secrets move to the new key. Extra looks end, and a recovery code is replaced.

    example: glancekey rotate ada photos/*.jpg
    """
    _add_relocking(parser)

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        args.profile = args.profile or login.enrolment.profile  # never weaker by default
        key = login.key()
        keeps_pin = args.new_pin_fd is None and not args.no_new_pin and not login.recovering
        pin = login.pin if keeps_pin else common.read_pin(args, "new-", confirm=True)
        enroller = _enroller(login)
        with _new_images(args) as images:
            key = enroller.rotate(login.user, images, key=key, pin=pin, feedback=common.hints())
        reissue = key if login.enrolment.has_recovery_code else None
        return _report("rotated", login.store, login.user, enroller, reissue)

    return run


def change_pin(parser: argparse.ArgumentParser) -> Runner:
    """Set a new PIN and keep the key, the sealed secrets and the recovery code.

    The PIN is part of every locker, so the images are enrolled afresh. With --recover this also
    mends an enrolment whose PIN is forgotten or whose face no longer matches.
    """
    _add_relocking(parser)
    parser.add_argument("--drop-looks", action="store_true", help="agree to lose the extra looks")

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        key = login.key()
        pin = common.read_pin(args, "new-", confirm=True)
        enroller = _enroller(login)
        with _new_images(args) as images:
            enroller.change_pin(
                login.user,
                images,
                key=key,
                pin=pin,
                drop_looks=args.drop_looks,
                feedback=common.hints(),
            )
        return _report("changed the PIN of", login.store, login.user, enroller)

    return run


def add_look(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user as enrolled, then let a second look (glasses, say) give the same key.

    example: glancekey add-look ada plain/*.jpg --new glasses/*.jpg
    """
    session.add_arguments(parser)
    _add_new_images(parser)

    def run(args: argparse.Namespace) -> Result:
        if not args.new and args.camera is None:
            parser.error("give the new look with --new, or use --camera")
        login = Session(args)
        key, enroller = login.key(), _enroller(login)
        if not args.new and sys.stdin.isatty():
            print("Change to the new look, then press Enter.", file=sys.stderr)
            sys.stdin.readline()
        with _new_images(args) as images:
            enroller.add_look(login.user, images, key=key, pin=login.pin, feedback=common.hints())
        return _report("added a look for", login.store, login.user, enroller)

    return run


def recovery_code(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user and print a new recovery code. Any earlier code stops working."""
    session.add_arguments(parser)
    session.add_recovery(parser)

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        return _report("verified", login.store, login.user, _enroller(login), login.key())

    return run


def _add_new_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--new", nargs="+", type=Path, metavar="IMAGE", help="the images to enrol, if others"
    )


def _add_relocking(parser: argparse.ArgumentParser) -> None:
    session.add_arguments(parser)
    session.add_recovery(parser)
    _add_new_images(parser)
    common.add_pin(parser, "new-")


def _new_images(args: argparse.Namespace) -> AbstractContextManager[Iterable[Image]]:
    return nullcontext(common.expand(args.new)) if args.new else common.open_images(args)


def _enroller(login: Session) -> Enroller:
    return Enroller(login.bundle, login.store, device_secret=login.device_secret)


def _report(
    done: str, store: Store, user: str, enroller: Enroller, code_for: Key | None = None
) -> Result:
    code = None if code_for is None else enroller.new_recovery_code(user, code_for)
    enrolment = store.enrolment(user)
    text = f"{done} {enrolment.user} (instance {enrolment.instance}, profile {enrolment.profile})"
    if code is None:
        return Result(text, asdict(enrolment))
    text += f"\nrecovery code: {code}\nWrite it down and keep it safe: it gives the key by itself."
    return Result(text, asdict(enrolment) | {"recovery_code": code})
