"""What adding a look after each hard login does to the logins after it, on LFW's people who have
photos for several attempts. `python bench/looks.py [calibration|test]`
"""

import os
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from glancekey import BadCapture, Bundle, Enroller, NoMatch, Store, Verifier
from glancekey.pipeline.images import decode
from glancekey_export.data import dataset

DATA = Path(os.environ.get("GLANCEKEY_TEST_DATA", Path(__file__).parents[2] / "shared"))


def main(part: str = "test") -> None:
    os.environ.setdefault("GLANCEKEY_MODELS", str(DATA / "models"))
    bundle, counts, pixels = Bundle.load("face"), Counter(), cache(decode)
    people = dataset.people(DATA / "data/face-lfw" / part)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        store = Store(folder)
        enroller, verifier = Enroller(bundle, store), Verifier(bundle, store)

        def log_in(user, images):
            (store.folder / "glancekey.db-failures").unlink(missing_ok=True)  # no lockout
            with suppress(NoMatch, BadCapture):
                return verifier.verify(user, images)

        for name, paths in ((name, paths) for name, paths in people.items() if len(paths) >= 11):
            with suppress(BadCapture):
                for user in name, f"{name} learning":
                    enroller.enroll(user, [*map(pixels, paths[:5])], pin=None)
                for start in range(5, len(paths) - 2, 3):
                    images = [*map(pixels, paths[start : start + 3])]
                    key = log_in(f"{name} learning", images)
                    if store.enrolment(f"{name} learning").looks > 1:
                        for kind, one in ("fixed", log_in(name, images)), ("learning", key):
                            counts[kind, "hard" if one and one.effort.hard else bool(one)] += 1
                    if key and key.effort.hard:
                        with suppress(BadCapture):
                            enroller.add_look(f"{name} learning", images, key=key, pin=None)
            pixels.cache_clear()
    print("logins that came after a look was added:")
    for kind in "fixed", "learning":
        easy, hard, refused = (counts[kind, outcome] for outcome in (True, "hard", False))
        print(f"{kind}: {easy} easy, {hard} hard, {refused} refused")


if __name__ == "__main__":
    main(*sys.argv[1:])
