"""What each kind of input costs, in CPU time on one core. Run with tests/ on PYTHONPATH."""

import io
import os
import time
import timeit
from collections.abc import Callable
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pillow_heif
from peers import DATA, frame, jpeg

import heads
from glancekey import Bundle, Enroller, Store, Verifier


def report(name: str, work: Callable[[], object]) -> None:
    seconds = min(timeit.repeat(work, timer=time.process_time, repeat=3, number=1))
    print(f"{name:<44}{1000 * seconds:6.0f} ms", flush=True)


def heic(data: bytes) -> bytes:
    rgb = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    picture = pillow_heif.from_bytes("RGB", rgb.shape[1::-1], rgb.tobytes())
    picture.save(file := io.BytesIO(), quality=50, enc_params={"preset": "ultrafast"})
    return file.getvalue()


def main(store: Store) -> None:
    bundle, names = Bundle.load("face", device="onnx-cpu"), map(str, count())
    enroller, verifier = Enroller(bundle, store), Verifier(bundle, store)
    frames = [frame(path) for path in sorted((DATA / "data/face-orl/test/s09").iterdir())]
    poses = heads.series(min((DATA / "data/face-pose/test").iterdir()), 1)

    def guided() -> None:
        sitter = heads.person(poses, frames=600)
        enroller.enroll(next(names), iter(sitter), pin=None, feedback=sitter.feedback)

    report("enrol five frames", lambda: enroller.enroll(next(names), frames[:5], pin=None))
    report("a guided enrolment", guided)
    large = jpeg(frames[8], (4000, 3000))
    probes = {f"a frame turned {90 * n}": np.rot90(frames[8], n).copy() for n in range(4)}
    probes |= {"a 12-megapixel JPEG": large, "a 12-megapixel HEIC": heic(large)}
    for name, image in probes.items():
        report(f"verify {name}", partial(verifier.verify, "0", [image]))


if __name__ == "__main__":
    os.environ.setdefault("GLANCEKEY_MODELS", str(DATA / "models"))
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with TemporaryDirectory() as folder:
        main(Store(folder))
