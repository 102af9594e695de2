import argparse
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from glancekey import eyes
from glancekey.bundle import Bundle
from glancekey.cli import sources
from glancekey.cli.common import Result, Runner
from glancekey.enroller import Enroller
from glancekey.errors import BadInput, GlancekeyError, NoMatch, WrongKey
from glancekey.pipeline.images import Image
from glancekey.store import Store
from glancekey.vault import Vault
from glancekey.verifier import Verifier

T = TypeVar("T")
_MESSAGE = b"the disk's passphrase"


def demo(parser: argparse.ArgumentParser) -> Runner:
    """Show the life of a key in a store that is deleted afterwards.

    By itself it uses generated eyes and needs no download. With eight photos of one face it
    uses those, after `glancekey models pull`.

    example: glancekey demo me/*.jpg --stranger someone/*.jpg
    """
    parser.add_argument("images", nargs="*", type=Path, metavar="IMAGE", help="5 enrol, 3 verify")
    parser.add_argument("--stranger", nargs="+", type=Path, default=[], metavar="IMAGE")

    def run(args: argparse.Namespace) -> Result:
        owner: Sequence[Image] = sources.expand(args.images)
        stranger: Sequence[Image] = sources.expand(args.stranger)
        if args.images and len(owner) < 6:
            raise BadInput("give at least 6 photos of one face: 5 enrol, and up to 3 verify")
        bundle = Bundle.load("face" if args.images else "iris")
        if not args.images:
            owner = [eyes.generate(1, capture) for capture in range(8)]
            stranger = [eyes.generate(2, capture) for capture in range(3)]
        with tempfile.TemporaryDirectory() as folder:
            steps = _story(bundle, Path(folder), owner[:5], owner[5:8], stranger[:3])
        kind = "your photos" if args.images else "generated eyes"
        lines = ("{ms:6.0f} ms  {step:<42}{result}".format(**step) for step in steps)
        return Result("\n".join([f"glancekey on {kind}", *lines]), {"images": kind, "steps": steps})

    return run


def _story(
    bundle: Bundle,
    folder: Path,
    enrol: Sequence[Image],
    probe: Sequence[Image],
    stranger: Sequence[Image],
) -> list[dict[str, Any]]:
    steps: list[dict[str, Any]] = []

    def step(name: str, result: str, work: Callable[[], T], holds: Callable[[T], bool] = bool) -> T:
        start = time.perf_counter()
        value = work()
        if not holds(value):
            raise GlancekeyError(f"{name}: expected {result}, and did not get it")
        steps.append({"step": name, "result": result, "ms": (time.perf_counter() - start) * 1000})
        return value

    def refused(name: str, error: type[GlancekeyError], work: Callable[[], object]) -> None:
        def fails() -> bool:
            try:
                work()
            except error:
                return True
            return False

        step(name, f"refused ({error.__name__})", fails)

    pin = secrets.token_hex(16)  # so that the scratch records are of no use to anyone later
    store = Store(folder / "store")
    enroller, verifier, vault = Enroller(bundle, store), Verifier(bundle, store), Vault(store)
    key = step("enrol 5 images and a PIN", "a key", lambda: enroller.enroll("ada", enrol, pin=pin))
    step(
        "verify with other images",
        "the same key",
        lambda: verifier.verify("ada", probe, pin=pin),
        key.__eq__,
    )
    if stranger:
        refused(
            "a stranger, with the right PIN",
            NoMatch,
            lambda: verifier.verify("ada", stranger, pin=pin),
        )
    refused(
        "the owner, with a wrong PIN",
        NoMatch,
        lambda: verifier.verify("ada", probe, pin="a wrong PIN"),
    )

    def seal_and_open() -> bytes:
        vault.seal("ada", "disk", _MESSAGE, key=key)
        return vault.unseal("ada", "disk", key=key)

    step("seal a secret and open it", "the secret", seal_and_open, _MESSAGE.__eq__)
    thief = Verifier(bundle, Store(shutil.copytree(store.folder, folder / "stolen")))
    step(
        "rotate",
        "a new key",
        lambda: enroller.rotate("ada", enrol, key=key, pin=pin),
        lambda new: new != key,
    )
    step(
        "verify, and open the secret",
        "the secret",
        lambda: vault.unseal("ada", "disk", key=verifier.verify("ada", probe, pin=pin)),
        _MESSAGE.__eq__,
    )
    old = step(
        "verify against a copy of the old record",
        "the old key",
        lambda: thief.verify("ada", probe, pin=pin),
        key.__eq__,
    )
    refused(
        "open the secret with the old key", WrongKey, lambda: vault.unseal("ada", "disk", key=old)
    )
    return steps
