"""Each path beside its fastest peer, in one run with equal threads. `make bench` runs this.

It needs the test data (GLANCEKEY_TEST_DATA) and a quiet machine.
"""

import compileall
import ctypes
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import cv2
import numpy as np

import glancekey
from glancekey import Bundle, Enroller, NoMatch, Store, Verifier
from glancekey.basics.threads import cores
from glancekey.bench import hashing
from glancekey.bench.login import cold_verify, timed
from glancekey.pipeline import kernels
from glancekey.pipeline.factors import new_stretch, stretched
from glancekey.pipeline.symbols import instance
from glancekey.runtime import models
from glancekey_export.data import dataset

DATA = Path(os.environ.get("GLANCEKEY_TEST_DATA", Path(__file__).parents[2] / "shared"))
PEOPLE = 24
SECRET = os.urandom(32)


def row(work: str, ours: float, peer: float, unit: str, target: str) -> None:
    print(f"{work:<52}{ours:>8.1f}{peer:>8.1f} {unit:<5}{ours / peer:>6.2f}x  {target}", flush=True)


def medians(works: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Taken in turn, after a round to warm up."""
    times = [{name: timed(work) for name, work in works.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(each[name] for each in times[1:]) for name in works}


def frame(path: Path) -> np.ndarray:
    """A photo as a 640x480 camera frame, in RGB."""
    photo = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    margin = (640 - photo.shape[1] * 480 // photo.shape[0]) // 2
    photo = cv2.resize(photo, (640 - 2 * margin, 480))
    return cv2.copyMakeBorder(photo, 0, 0, margin, margin, cv2.BORDER_REPLICATE)


def jpeg(rgb: np.ndarray, size: tuple[int, int]) -> bytes:
    """With a sensor's noise, since an enlarged photo alone would compress unlike a real one."""
    pixels = cv2.resize(rgb[..., ::-1], size).astype(np.int16)
    pixels += np.random.default_rng(0).integers(-4, 5, (*pixels.shape[:2], 1), np.int16)
    quality = [cv2.IMWRITE_JPEG_QUALITY, 90]
    return cv2.imencode(".jpg", pixels.clip(0, 255).astype(np.uint8), quality)[1].tobytes()


def people(source: str) -> Iterator[tuple[str, list[np.ndarray]]]:
    everyone = dataset.people(DATA / f"data/face-{source}/test").items()
    for name, paths in [(name, paths) for name, paths in everyone if len(paths) >= 8][:PEOPLE]:
        yield name, [frame(path) for path in paths[:8]]


class Matcher:
    """OpenCV's YuNet and SFace, as its documentation uses them, against a stored template."""

    def __init__(self) -> None:
        self.detector = cv2.FaceDetectorYN.create(models.published("yunet"), "", (640, 480), 0.6)
        self.recognizer = cv2.FaceRecognizerSF.create(models.portable("sface"), "")
        self.template = np.ones((1, 128), np.float32)

    def match(self, frames: list[np.ndarray]) -> None:
        for bgr in frames:
            _, faces = self.detector.detect(bgr)
            feature = self.recognizer.feature(self.recognizer.alignCrop(bgr, faces[0]))
            self.recognizer.match(feature, self.template)


def hashes(bundle: Bundle) -> None:
    table = hashing.measure(bundle.schemes[0], 5)
    ours = {kind: rate / 1e6 for kind, rate in table[kernels.chosen()].items()}
    for name in hashing.PEERS:
        if name in table:
            peer = table[name]["scan"] / 1e6
            row(f"plain scan ({kernels.chosen()}) : {name}", ours["scan"], peer, "M/s", ">= 2")
            row(f"guided search : {name}", ours["guided"], peer, "M/s", ">= 1.8")
    work = f"guided search on {cores()} cores : on one"
    row(work, ours["guided_all_cores"], ours["guided"], "M/s", ">= 1.8 on two")
    if shutil.which("clang") and shutil.which("gcc"):
        compilers(bundle)


def compilers(bundle: Bundle) -> None:
    load, kernel = hashing.Workload(bundle.schemes[0]), kernels.chosen()
    libraries = {compiler: built_with(compiler) for compiler in ("clang", "gcc")}

    def run(library: SimpleNamespace, work: hashing.Work) -> int:
        with mock.patch.object(kernels, "lib", library):
            return work()

    for name, work in (
        ("plain scan", partial(load.scan, kernel)),
        ("guided search", partial(load.guided, kernel, 1, 1 << 23)),
    ):
        rates = hashing.rates({cc: partial(run, lib, work) for cc, lib in libraries.items()}, 5)
        row(f"{name} with clang : gcc", rates["clang"] / 1e6, rates["gcc"] / 1e6, "M/s", ">= 0.9")


def built_with(compiler: str) -> SimpleNamespace:
    """A stand-in for the extension's functions, from another build of the same source."""
    sources = (Path(__file__).parents[1] / "native").glob("*.c")
    flags = ["-O3", "-std=gnu11", "-pthread", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([compiler, *flags, *sources, "-lm", "-o", f"{folder}/gk.so"], check=True)
        library = ctypes.CDLL(f"{folder}/gk.so")
    members = {name: getattr(kernels.lib, name) for name in dir(kernels.lib)}
    for name in [name for name in members if name.startswith("gk_")]:
        address = ctypes.cast(library[name], ctypes.c_void_p).value
        members[name] = kernels.ffi.cast(kernels.ffi.typeof(members[name]), address)
    return SimpleNamespace(**members)


def warm(base: Bundle, best: Bundle, store: Store, source: str) -> None:
    enroller, matcher = Enroller(base, store, device_secret=SECRET), Matcher()
    on_base, on_best = (Verifier(b, store, device_secret=SECRET) for b in (base, best))
    results = []
    for name, frames in people(source):
        probe = frames[5:]
        with suppress(NoMatch):  # the targets are for accepted logins
            enroller.enroll(name, frames[:5], pin=None)
            enroller.enroll(f"{name} with a PIN", frames[:5], pin="206714")
            works = {
                "opencv": partial(matcher.match, [rgb[..., ::-1].copy() for rgb in probe]),
                "base": partial(on_base.verify, name, probe),
                "best": partial(on_best.verify, name, probe),
                "pin": partial(on_base.verify, f"{name} with a PIN", probe, pin="206714"),
                "argon2": partial(stretched, b"206714", new_stretch()),
            }
            results.append(medians(works, 3))
    ms = {name: statistics.median(each[name] for each in results) for name in results[0]}
    for work, ours, peer, target in (
        (f"on {best.device.name} : OpenCV", "best", "opencv", 0.35),
        (f"on {base.device.name} : OpenCV", "base", "opencv", 0.5),
        ("with a PIN : Argon2id", "pin", "argon2", 1.15),
    ):
        row(f"{source}: warm verify {work}", ms[ours], ms[peer], "ms", f"<= {target}")


def refusals(base: Bundle, store: Store) -> None:
    """Beside the same search with the budget of release 0.1.0."""
    (name, _), (_, stranger) = islice(people("lfw"), 2)
    verifier = Verifier(base, store, device_secret=SECRET)

    def refuse(images: Iterable[np.ndarray], timeout: float = 10) -> None:
        with suppress(NoMatch):
            verifier.verify(name, images, timeout=timeout)

    def camera() -> Iterator[np.ndarray]:
        for rgb in cycle(stranger[5:]):
            time.sleep(-time.monotonic() % (1 / 30))
            yield rgb

    load = hashing.Workload(base.schemes[0])
    old = timed(partial(load.guided, kernels.chosen(), cores(), 1 << 24))
    whole = min(timed(partial(refuse, stranger[5:])) for _ in range(2))
    row("a refusal : 2^24 hashes", whole, old, "ms", "adds <= 1 s")
    row("a refused stream : its timeout", timed(partial(refuse, camera(), 3)), 3000, "ms", "")


def symbols(base: Bundle) -> None:
    image, matcher = next(people("lfw"))[1][0], Matcher()
    first, reading = instance(base.schemes[0], 0), base.embed(image)
    crop = base.modality.crop(image).pixels
    works = {
        "ours": partial(first.symbols, reading),
        "peer": partial(matcher.recognizer.feature, crop),
    }
    row("symbols and costs : SFace in OpenCV", *medians(works, 50).values(), "ms", "<= 0.25")


def cold_and_large(base: Bundle, store: Store) -> None:
    # pip has compiled the peers' bytecode, and ours too unless the install is editable.
    compileall.compile_dir(Path(glancekey.__file__).parent, quiet=1)
    name, frames = next(people("lfw"))
    small, large = ([jpeg(rgb, size) for rgb in frames[5:]] for size in ((640, 480), (4000, 3000)))
    imports = partial(subprocess.run, [sys.executable, "-c", "import numpy, cv2, onnxruntime"])
    runs = [
        (*cold_verify(base, "auto", store, name, small, SECRET), timed(imports)) for _ in range(9)
    ]
    ours, peak, peer = map(statistics.median, zip(*runs, strict=True))
    row("cold verify : importing numpy, cv2, onnxruntime", ours, peer, "ms", "<= 2")
    row("its peak memory : the limit", peak, 250, "MB", "< 1")
    verify = partial(Verifier(base, store, device_secret=SECRET).verify, name)
    ms = medians({"large": partial(verify, large), "small": partial(verify, small)}, 9)
    megabytes = len(large[0]) / 1e6
    row(f"verify 12 megapixels ({megabytes:.1f} MB) : 640x480", *ms.values(), "ms", "<= 4")


def main() -> None:
    os.environ.setdefault("GLANCEKEY_MODELS", str(DATA / "models"))
    base = Bundle.load("face", device="onnx-cpu")
    cv2.setNumThreads(base.device.thread_count)
    exported = Path(__file__).parents[1] / "build/face-openvino"
    if not exported.exists():
        command = [sys.executable, "-m", "glancekey", "export", "face", "--device", "openvino-cpu"]
        images = DATA / "data/face-lfw/calibration"
        subprocess.run([*command, "--images", images, "-o", exported], check=True)
    print(f"{'ours : peer':<52}{'ours':>8}{'peer':>8}{'ratio':>13}  target")
    hashes(base)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        for source in ("orl", "lfw"):
            warm(base, Bundle.load(exported, device="openvino-cpu"), store, source)
        symbols(base)
        cold_and_large(base, store)
        refusals(base, store)


if __name__ == "__main__":
    main()
