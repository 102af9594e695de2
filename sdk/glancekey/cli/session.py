"""Proving who a user is from the command line: by images and PIN, or by recovery code."""

import argparse
from functools import cached_property
from typing import TYPE_CHECKING

from glancekey.bundle import Bundle
from glancekey.cli import common, guard_options, sources, stores
from glancekey.cli.sources import Source
from glancekey.errors import NoMatch, UnknownUser
from glancekey.keys import Key
from glancekey.pipeline.factors import require_guard
from glancekey.store import lockout
from glancekey.verifier import Verifier

if TYPE_CHECKING:
    from glancekey.guard import Guard


def add_arguments(parser: argparse.ArgumentParser, *names: tuple[str, str]) -> None:
    """USER, then any other positional `names` with their help, then the images."""
    parser.add_argument("user", metavar="USER")
    for name, description in names:
        parser.add_argument(name, metavar=name.upper(), help=description)
    sources.add_arguments(parser)
    common.add_pin(parser)
    common.add_device_secret(parser)
    guard_options.add(parser)
    common.add_bundle(parser)
    common.add_store(parser)


def add_recovery(parser: argparse.ArgumentParser, how: str = "instead") -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--recover", action="store_true", help=f"ask for the recovery code {how}")
    group.add_argument(
        "--recover-fd", type=int, metavar="N", help="read the recovery code from this descriptor"
    )


def load_models(bundle: Bundle, extractor: str = "") -> None:
    """So that a missing model is reported before anyone has typed a PIN."""
    schemes = [scheme for scheme in bundle.schemes if scheme.extractor == extractor]
    bundle.reader((schemes or bundle.schemes)[0])


class Session:
    """Nothing is asked of the user until a key is, so a command checks its arguments first."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        try:
            self.store, self.enrolment = stores.with_user(args)
        except UnknownUser:
            sources.require_name(args.user, "user's name")
            raise
        self.user = self.enrolment.user
        self.device_secret = common.read_device_secret(args)
        self.recovering = getattr(args, "recover", False) or (
            getattr(args, "recover_fd", None) is not None
        )

    @cached_property
    def bundle(self) -> Bundle:
        return common.load_bundle(self.args, self.enrolment)

    @cached_property
    def guard(self) -> "Guard | None":
        return guard_options.read(self.args, self.enrolment.guard)

    @cached_property
    def source(self) -> Source:
        return Source(self.args.images, self.args.camera)

    @cached_property
    def pin(self) -> str | None:
        asked = self.enrolment.has_pin or self.args.pin_fd is not None
        return common.read_pin(self.args) if asked else None

    def key(self) -> Key:
        return self.recovered_key() if self.recovering else self.verified_key()

    def recovered_key(self) -> Key:
        verifier = self._verifier(None)
        if not self.enrolment.has_recovery_code and not self.enrolment.damaged:
            raise NoMatch(f"{self.user} has no recovery code")
        code = common.read_hidden("Recovery code", self.args.recover_fd, "pass --recover-fd N")
        return verifier.recover(self.user, code)

    def verified_key(self) -> Key:
        source, verifier = self.source, self._verifier(self.guard if self.enrolment.guard else None)
        if self.enrolment.has_pin and self.args.pin_fd is None:
            self._require_a_chance()
        pin = self.pin
        with source.open() as (images, feedback):
            return verifier.verify(self.user, images, pin=pin, feedback=feedback)

    def _verifier(self, guard: "Guard | None") -> Verifier:
        secret, liveness = self.device_secret, sources.liveness(self.args)
        return Verifier(
            self.bundle, self.store, device_secret=secret, guard=guard, liveness=liveness
        )

    def _require_a_chance(self) -> None:
        if self.enrolment.has_device_secret and self.device_secret is None:
            raise NoMatch(f"the enrolment of {self.user} needs a device secret")
        with self.store.transaction() as transaction:
            lockout.check(transaction, self.user)
            if self.enrolment.guard:
                require_guard(transaction.head(self.user).binding, self.guard)
        load_models(self.bundle, self.enrolment.extractor)
