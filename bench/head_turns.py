"""Guided enrolment and HeadTurn, with simulated people and forgers. `make head-turns` runs this.

The heads are real, from the Head Pose Image Database. Movement and attacks are simulated.
"""

import argparse
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, cycle, islice, permutations, product
from pathlib import Path

import numpy as np

import heads
from glancekey import BadCapture, Bundle, Enroller, NoMatch, Store, Verifier
from glancekey.liveness import HeadTurn
from glancekey.pipeline.images import decode
from glancekey_export.data import dataset

DATA = Path(os.environ.get("GLANCEKEY_TEST_DATA", Path(__file__).parents[2] / "shared")) / "data"
FRAMES = 45  # three seconds, at 15 a second
MOVERS = {"brisk": {"delay": 0, "slowness": 1}, "slow": {"delay": 4, "slowness": 3}}


class Site:
    def __init__(self, folder: str) -> None:
        self.store, self.bundle = Store(folder), Bundle.load("face")
        self.enroller = Enroller(self.bundle, self.store)
        # A forger shows the same few pictures many times, so each is cropped and embedded once.
        crop, embedder = self.bundle.modality.crop, self.bundle.reader(self.bundle.schemes[0])
        by_bytes = lru_cache(64)(
            lambda data, shape: crop(np.frombuffer(data, np.uint8).reshape(shape))
        )
        self.bundle.modality.crop = lambda pixels: by_bytes(pixels.tobytes(), pixels.shape)
        self.bundle.reader = lambda scheme: embedder

    def opens(self, user: str, stream: Iterable, feedback: Callable | None, *, check=True) -> bool:
        (self.store.folder / "glancekey.db-failures").unlink(missing_ok=True)  # no lockout
        verifier = Verifier(self.bundle, self.store, liveness=HeadTurn() if check else ())
        with suppress(NoMatch, BadCapture):
            return bool(verifier.verify(user, iter(stream), feedback=feedback, timeout=600))
        return False

    def follows(self, user: str, follower: heads.Follower, *, check=True) -> bool:
        return self.opens(user, follower, follower.feedback, check=check)


def report(name: str, outcomes: Iterable[bool], note: str = "") -> None:
    counts = Counter(outcomes)
    print(f"| {name} | {counts[True]} of {counts.total()} | {note}", flush=True)


def genuine(site: Site, sittings: dict[str, tuple[dict, dict]]) -> None:
    lengths = []
    for user, (first, _) in sittings.items():
        sitter, still = heads.person(first, frames=600), heads.person(first, reach=0)
        site.enroller.enroll(user, iter(sitter), pin=None, feedback=sitter.feedback, timeout=600)
        site.enroller.enroll(f"{user} still", iter(still), pin=None, timeout=600)
        lengths.append(sitter.frames)
    print(f"a guided enrolment takes {min(lengths)} to {max(lengths)} frames")
    cases = [
        ("enrolled sitting still, no HeadTurn", " still", False, {}),
        ("no HeadTurn", "", False, {}),
    ]
    cases += [(f"HeadTurn, {name} mover", "", True, how) for name, how in MOVERS.items()]
    for name, suffix, check, how in cases:
        logins = {user: heads.person(second, 1, **how) for user, (_, second) in sittings.items()}
        outcomes = [site.follows(user + suffix, one, check=check) for user, one in logins.items()]
        taken = [
            one.frames for one, opened in zip(logins.values(), outcomes, strict=True) if opened
        ]
        report(name, outcomes, f"frames: median {np.median(taken):.0f}, most {max(taken)}")


def with_a_stranger(site: Site, sittings: dict[str, tuple[dict, dict]]) -> Iterator[bool]:
    for (user, (own, _)), (other, (theirs, _)) in permutations(list(sittings.items())[::2], 2):
        assert user != other
        for before, after in (0, 12), (12, 0):
            stranger = heads.Follower(theirs.get, frames=14, **MOVERS["brisk"])
            stream = chain([own[0]] * before, stranger, [own[0]] * after)
            yield site.opens(user, stream, stranger.feedback)


def swapped(site: Site, user: str, poses: dict, pan: int, gap: int) -> bool:
    """Three pictures, with so many frames of a hand and no face between them."""
    pictures = {side * pan: heads.held(poses[side * pan]) for side in (-1, 0, 1)}
    forger = heads.Follower(pictures.get, reach=pan, step=2 * pan, delay=0, slowness=1, frames=12)
    hand = np.random.default_rng(0).integers(90, 160, pictures[0].shape, np.uint8)

    def stream() -> Iterator[np.ndarray]:
        last = pictures[0]
        for picture in forger:
            yield from [hand] * gap * (picture is not last)
            yield (last := picture)

    return site.opens(user, stream(), forger.feedback)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("calibration", "test"), default="test")
    parser.add_argument("--attempts", type=int, default=1000, help="with one flat photo")
    args = parser.parse_args()
    os.environ.setdefault("GLANCEKEY_MODELS", str(DATA.parent / "models"))
    sittings = {
        f"{folder.name} {first}": (heads.series(folder, first), heads.series(folder, 3 - first))
        for folder, first in product(sorted((DATA / "face-pose" / args.part).iterdir()), (1, 2))
    }
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        site = Site(folder)
        genuine(site, sittings)
        # Each forger has a picture that opens the key by itself: one of those that enrolled.
        photos = {user: first[0] for user, (first, _) in sittings.items()}
        for name, paths in dataset.people(DATA / "face-lfw" / args.part).items():
            if len(paths) >= 3 and len(photos) < args.attempts / 2 / len(heads.FLAT):
                with suppress(BadCapture):
                    site.enroller.enroll(name, paths[:3], pin=None)
                    photos[name] = decode(paths[0])
        report(
            "a still photo, no HeadTurn",
            (site.opens(u, [heads.held(p)], None, check=False) for u, p in photos.items()),
        )
        motions = {f"one flat photo, {name}": motion for name, motion in heads.FLAT.items()}
        motions |= {f"one photo bent by {d} degrees, swung 40": heads.bent(d) for d in (120, 200)}
        for name, motion in motions.items():
            forgers = (
                (user, heads.Follower(view, reach=60, step=step, delay=0, slowness=1, frames=30))
                for user, photo in photos.items()
                for view in [heads.forger(photo, motion).view]
                for step in (10, 20)
            )
            report(name, (site.follows(*attempt) for attempt in forgers))
        report("a stranger turns, before or after the photo", with_a_stranger(site, sittings))
        for gap in 0, 3, 8:
            tries = product(sittings.items(), (15, 30))
            outcomes = (swapped(site, user, own, pan, gap) for (user, (own, _)), pan in tries)
            report(f"three photos swapped, {gap} frames between", outcomes)
        loop = [0, -15, -30, -15, 0, 15, 30, 15]
        videos = (
            partial(
                site.opens, user, islice(cycle(map(own.get, loop)), start, start + FRAMES), None
            )
            for (user, (own, _)), start in product(sittings.items(), range(0, 8, 2))
        )
        report("a looped video of the user turning", (play() for play in videos))


if __name__ == "__main__":
    main()
