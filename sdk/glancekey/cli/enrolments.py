"""Commands that make, use and change an enrolment."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from glancekey.basics import text
from glancekey.cli import common, guard_options, session, sources, stores, terminal
from glancekey.cli.common import Result, Runner
from glancekey.cli.session import Session
from glancekey.cli.sources import Source
from glancekey.enroller import Enroller, ShowCode, require_one_look
from glancekey.errors import BadInput, GuardUnavailable
from glancekey.store import Store


def enroll(parser: argparse.ArgumentParser) -> Runner:
    """Enrol a user from five images (three at least) or a camera.

    example: glancekey enroll ada photos/*.jpg --recovery-code
    """
    session.add_arguments(parser)
    _add_code_choice(parser, "offer it on a terminal")

    def run(args: argparse.Namespace) -> Result:
        sources.require_name(args.user, "user's name")
        user, source = text.new_name(args.user), Source(args.images, args.camera)
        secret, bundle = common.read_device_secret(args), common.load_bundle(args)
        source.require_enough(bundle.modality.fewest_frames)
        liveness = sources.liveness(args)
        if guard := guard_options.read(args):
            guard.identify()
        if known := stores.existing(args):
            with known.transaction() as transaction:
                transaction.require_no_user(user)
        show_code = _code_printer(args, bool(args.recovery_code))
        session.load_models(bundle)
        if (pin := common.read_pin(args, confirm=True)) is not None:
            text.new_pin(pin)  # before a store is made for it
        if args.recovery_code is None and _wants_a_code(args):
            show_code = _code_printer(args, True)
        store = known or stores.CommandStore(args)
        enroller = Enroller(bundle, store, device_secret=secret, guard=guard, liveness=liveness)
        with source.open() as (images, feedback):
            enroller.enroll(user, images, pin=pin, show_code=show_code, feedback=feedback)
        return _report("enrolled", store, user)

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
        label = None if args.derive is None else text.name(args.derive, "label")
        login = Session(args)
        key, data = login.key(), {"user": login.user, "match": True}
        if label is None:
            return Result(f"verified {login.user}", data)
        derived = key.derive(label).hex()
        return Result(derived, data | {"key": derived})

    return run


def rotate(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user, then give them a new instance and key in one step.

    Sealed secrets move to the new key. Extra looks end, and a recovery code is replaced: keep the
    old one until the command says that it has rotated.

    example: glancekey rotate ada photos/*.jpg
    """
    _add_relocking(parser)
    _add_code_choice(parser, "if there is one now")

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        chosen, args.profile = bool(args.profile), args.profile or login.enrolment.profile
        enroller, source = _relocking(login)
        wanted = args.recovery_code
        show = _code_printer(args, login.enrolment.has_recovery_code if wanted is None else wanted)
        key = login.key()
        keeps_pin = args.new_pin_fd is None and not args.no_new_pin and not login.recovering
        pin = login.pin if keeps_pin else common.read_pin(args, "new-", confirm=True)
        with source.open() as (images, feedback):
            enroller.rotate(
                login.user,
                images,
                key=key,
                pin=pin,
                show_code=show,
                allow_weaker=chosen,
                feedback=feedback,
            )
        _note_if_scheme_kept(login)
        return _report("rotated", login.store, login.user)

    return run


def change_pin(parser: argparse.ArgumentParser) -> Runner:
    """Set a new PIN or device secret, and keep the key, the sealed secrets and the recovery code.

    The PIN is part of every locker, so the images are enrolled afresh. With --recover this also
    mends an enrolment whose PIN is forgotten or whose face no longer matches.
    """
    _add_relocking(parser)
    _add_drop_looks(parser)

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        enroller, source = _relocking(login)
        if not args.drop_looks:
            require_one_look(login.user, login.enrolment.looks)
        key, pin = login.key(), common.read_pin(args, "new-", confirm=True)
        with source.open() as (images, feedback):
            enroller.change_pin(
                login.user, images, key=key, pin=pin, drop_looks=args.drop_looks, feedback=feedback
            )
        return _report("changed the PIN of", login.store, login.user)

    return run


def change_guard(parser: argparse.ArgumentParser) -> Runner:
    """Add, change or remove a guard, and keep the key, the sealed secrets and the recovery code.

    The guard is part of every locker, so the images are enrolled afresh. With --recover the old
    guard may be dead, and a new PIN is asked for.

    example: glancekey change-guard ada photos/*.jpg --new-guard tpm
    """
    _add_relocking(parser)
    guard_options.add_new(parser)
    _add_drop_looks(parser)

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        changes_more = args.new_pin_fd is not None or args.no_new_pin or args.new_device_secret
        if changes_more and not login.recovering:
            parser.error("a new PIN or device secret takes --recover, or `glancekey change-pin`")
        if to := guard_options.read_new(args):
            to.identify()
        enroller, source = _relocking(login, guard_may_be_gone=login.recovering)
        if not args.drop_looks:
            require_one_look(login.user, login.enrolment.looks)
        key = login.key()
        pin = common.read_pin(args, "new-", confirm=True) if login.recovering else login.pin
        with source.open() as (images, feedback):
            enroller.change_guard(
                login.user,
                images,
                key=key,
                pin=pin,
                to=to,
                drop_looks=args.drop_looks,
                feedback=feedback,
            )
        return _report("changed the guard of", login.store, login.user)

    return run


def upgrade(parser: argparse.ArgumentParser) -> Runner:
    """Lock a user's key with the bundle's profile, if that is stronger than their enrolment.

    The key, sealed secrets, recovery code, PIN, device secret and guard stay. The images are
    enrolled afresh. With no guard an older copy of the store stays weak: if one may have been
    stolen, use `glancekey rotate`.

    example: glancekey upgrade ada --camera
    """
    session.add_arguments(parser)
    _add_new_images(parser)
    _add_drop_looks(parser)

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        if not Enroller(login.bundle, login.store).can_upgrade(login.user):
            line = f"nothing to do: {login.user} is no weaker than profile {login.bundle.profile}"
            return Result(line, asdict(login.enrolment) | {"upgraded": False})
        enroller, source = _relocking(login)
        if not args.drop_looks:
            require_one_look(login.user, login.enrolment.looks)
        key, pin = login.key(), login.pin
        with source.open() as (images, feedback):
            upgraded = enroller.upgrade(
                login.user, images, key=key, pin=pin, drop_looks=args.drop_looks, feedback=feedback
            )
        if not login.enrolment.guard:
            terminal.note("Older copies of the store stay weak until `glancekey rotate`.")
        return _report("upgraded", login.store, login.user, upgraded=upgraded)

    return run


def add_look(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user as enrolled, then let a second look (glasses, say) give the same key.

    A look that is unlike the first, such as the other eye, also takes the recovery code.

    example: glancekey add-look ada plain/*.jpg --new glasses/*.jpg
    """
    session.add_arguments(parser)
    session.add_recovery(parser, "as well")
    _add_new_images(parser)

    def run(args: argparse.Namespace) -> Result:
        if not args.new and args.camera is None:
            parser.error("give the new look with --new, or use --camera")
        login = Session(args)
        enroller, source = _relocking(login)
        key, recovered = login.verified_key(), login.recovered_key() if login.recovering else None
        if not args.new and sys.stdin.isatty():
            terminal.note("Change to the new look, then press Enter.")
            sys.stdin.readline()
        with source.open() as (images, feedback):
            enroller.add_look(
                login.user, images, key=key, pin=login.pin, recovered=recovered, feedback=feedback
            )
        return _report("added a look for", login.store, login.user)

    return run


def recovery_code(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user and print a new recovery code. Any earlier code stops working."""
    session.add_arguments(parser)
    session.add_recovery(parser)

    def run(args: argparse.Namespace) -> Result:
        login, show_code = Session(args), _code_printer(args, True)
        enroller = Enroller(login.bundle, login.store)
        enroller.new_recovery_code(login.user, login.key(), show_code=show_code)
        return _report("stored the new code of", login.store, login.user)

    return run


def _add_code_choice(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--recovery-code",
        action=argparse.BooleanOptionalAction,
        help=f"also print a code that gives the key by itself (default: {default})",
    )


def _add_new_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--new", nargs="+", type=Path, metavar="IMAGE", help="the images to enrol, if others"
    )


def _add_drop_looks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--drop-looks", action="store_true", help="agree to lose the extra looks")


def _add_relocking(parser: argparse.ArgumentParser) -> None:
    session.add_arguments(parser)
    session.add_recovery(parser)
    _add_new_images(parser)
    common.add_pin(parser, "new-")
    parser.add_argument(
        "--new-device-secret", type=Path, metavar="FILE", help="add or replace the device secret"
    )


def _relocking(login: Session, *, guard_may_be_gone: bool = False) -> tuple[Enroller, Source]:
    """What enrols the new images, and where they come from."""
    args, secret = login.args, login.device_secret
    source = Source(args.new) if args.new else login.source
    source.require_enough(login.bundle.modality.fewest_frames)
    if "new_device_secret" in args:
        secret = common.read_device_secret(args, "new_device_secret") or secret
    if login.enrolment.has_device_secret and secret is None and login.recovering:
        raise BadInput(f"the enrolment of {login.user} has a device secret; give one again")
    try:
        guard = login.guard
    except GuardUnavailable:
        if not guard_may_be_gone:
            raise
        guard = None
    return Enroller(login.bundle, login.store, device_secret=secret, guard=guard), source


def _note_if_scheme_kept(login: Session) -> None:
    with login.store.transaction() as transaction:
        used = transaction.head(login.user).binding.scheme
    if all(scheme.id != used for scheme in login.bundle.schemes):
        terminal.note("The bundle's profile is weaker, so it was not used; --profile forces it.")


def _wants_a_code(args: argparse.Namespace) -> bool:
    question = "Print a recovery code, for when the biometric fails?"
    asked = sys.stdin.isatty() and sys.stdout.isatty() and not args.json
    return asked and terminal.confirm(question, default=True)


def _code_printer(args: argparse.Namespace, wanted: bool) -> ShowCode | None:
    if not wanted:
        return None
    terminal.require_reader()
    show_code: ShowCode = args.outcome.show_code
    return show_code


def _report(done: str, store: Store, user: str, **more: bool) -> Result:
    entry = store.enrolment(user)
    line = f"{done} {entry.user} (instance {entry.instance}, profile {entry.profile})"
    if entry.guard and not entry.has_recovery_code:
        terminal.note("The key is lost if the guard is; `glancekey recovery-code` prevents that.")
    if entry.user in store.pending():
        terminal.note("Old copies open until their guard is told; see `glancekey guard sweep`.")
    return Result(line, asdict(entry) | more)
