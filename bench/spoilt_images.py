"""Spoil people's images in many ways, enrol whoever the gate lets in, and set the most alike
strangers on each other's records. `make spoilt` runs this on the test data.

It exits 1 if a stranger gets a key, or if those who enrol have a mean cosine above 0.25.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import numpy as np

import spoilt
from glancekey import BadCapture, Bundle, Enroller, NoMatch, Store, Verifier
from glancekey.pipeline.images import decode
from glancekey_export.data import dataset

DATA = Path(os.environ.get("GLANCEKEY_TEST_DATA", Path(__file__).parents[2] / "shared"))
SETS = {"face/1": "face-lfw", "iris/1": "iris-iitd"}
MOST_ALIKE = 0.25
PAIRS = 3  # the closest, each searched both ways
TURNS = {
    **{f"turned {90 * n}": lambda x, n=n: np.rot90(x, n) for n in (1, 2, 3)},
    **{f"tilted {d}": lambda x, d=d: spoilt.tilted(x, d) for d in (35, -35, 50, -50)},
}
People = dict[str, list[np.ndarray]]


def opens(verifier: Verifier, user: str, images: list[np.ndarray]) -> bool:
    with suppress(NoMatch, BadCapture):
        return bool(verifier.verify(user, images))
    return False


def enrolled(bundle: Bundle, store: Store, people: People) -> Iterator[tuple[str, np.ndarray]]:
    enroller = Enroller(bundle, store)
    for name, images in people.items():
        with suppress(BadCapture):
            yield name, enroller.enroll(name, images[:5], pin=None).owner.reading


def trial(bundle: Bundle, people: People, kind: str, spoil: Callable) -> bool:
    """Print one row, and say whether it is safe."""
    people = {name: [spoil(image) for image in images[:5]] for name, images in people.items()}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        store = Store(folder)
        readings = dict(enrolled(bundle, store, people))
        cosines = {(a, b): readings[a] @ readings[b] for a, b in combinations(readings, 2)}
        closest = sorted(cosines, key=cosines.get)[-PAIRS:]
        verifier = Verifier(bundle, store)
        keys = [opens(verifier, a, people[b]) for pair in closest for a, b in (pair, pair[::-1])]
    mean = np.mean(list(cosines.values())) if cosines else 0
    alike = f"{mean:.2f} | {max(cosines.values()):.2f}" if cosines else "|"
    searches = f"{sum(keys)} of {len(keys)}" if keys else ""
    print(f"| {kind} | {len(readings)} | {alike} | {searches} |", flush=True)
    return not any(keys) and mean <= MOST_ALIKE


def turned(bundle: Bundle, people: People) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        store = Store(folder)
        names = list(dict(enrolled(bundle, store, people)))
        for kind, turn in {"upright": lambda x: x, **TURNS}.items():
            (store.folder / "glancekey.db-failures").unlink()  # no lockout from one to the next
            verifier = Verifier(bundle, store)
            keys = sum(opens(verifier, name, [*map(turn, people[name][5:8])]) for name in names)
            print(f"{kind}: {keys} of {len(names)} who enrolled upright get their key", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="*", default=["face", "iris"])
    parser.add_argument("--people", type=int, default=30)
    parser.add_argument("--part", choices=("calibration", "test"), default="test")
    args = parser.parse_args()
    os.environ.setdefault("GLANCEKEY_MODELS", str(DATA / "models"))
    safe = []
    for bundle in map(Bundle.load, args.bundles):
        is_face = bundle.modality.id == "face/1"
        everyone = dataset.people(DATA / "data" / SETS[bundle.modality.id] / args.part).items()
        enough = [(name, paths) for name, paths in everyone if len(paths) >= (8 if is_face else 5)]
        people = {name: [*map(decode, paths[:8])] for name, paths in enough[: args.people]}
        print(f"\n{bundle.manifest.name}, {len(people)} people; * is a kind that is not fitted")
        print("| Fault | Enrol | Mean cosine | Highest | Searches that gave a key |")
        unfitted = {f"{kind} *": spoil for kind, spoil in spoilt.UNFITTED.items()}
        for kind, spoil in {"none": lambda x: x, **spoilt.FITTED, **unfitted}.items():
            safe.append(trial(bundle, people, kind, spoil))
        if is_face:
            turned(bundle, people)
        else:
            trial(bundle, people, "printed lens (a known limit)", spoilt.printed_lens)
    return 0 if all(safe) else 1


if __name__ == "__main__":
    sys.exit(main())
