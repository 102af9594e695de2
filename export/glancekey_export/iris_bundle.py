"""The recipe for the built-in iris bundle: `python -m glancekey_export.iris_bundle FOLDER`.

It reads no image of anyone. The iris modality's crops are already close to white noise, so any
orthonormal patterns give white values, and the recipe only has to pick the steadiest ones.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from glancekey import eyes
from glancekey.basics.arrays import Floats
from glancekey.formats.gate import Gate
from glancekey.formats.manifest import ExtractorSpec, Manifest
from glancekey.formats.scheme import Scheme
from glancekey.pipeline import voids
from glancekey.pipeline.extractor import Extractor
from glancekey.pipeline.modality.iris import Iris
from glancekey.pipeline.modality.iris.strip import ELEVATION, HEIGHT, WIDTH
from glancekey.pipeline.modality.iris.texture import COSINES, NEUTRAL, UNIT
from glancekey.pipeline.reading import Embedder
from glancekey.profiles import BUILT_IN
from glancekey.runtime import backends, devices
from glancekey.runtime.graph import Graph, Node
from glancekey_export.calibrate import calibration, fitting, shapes
from glancekey_export.calibrate.shapes import Quality
from glancekey_export.data import extractor_folder

FEATURES = 208
_WAVES, _CYCLES = 8, 48  # the finest detail that a pattern may have, outwards and around
_BITS = 128.0  # the secret's size
_PROFILES = "default", "strong"  # alike, as nothing is stronger
_FREEDOM = 0.87  # degrees of freedom a dimension to size for; a sample of real eyes shows 0.92
_LOCKERS = 72_000  # a record of 1.3 MB
_BUDGET = 1 << 25
_SHARPNESS = 4.5  # eyes are steadier than faces, so the search strays less from its best guess
_COSINE = 0.92  # of the poorest probes that they should still accept
_EYES = 48  # generated, for the gate
_AGREEMENT = 0.35  # five standard deviations above two strangers' cosine


def _around() -> Floats:
    """Orthonormal waves around the eye: the cosines, then the sines, from twelve o'clock."""
    phases = np.outer(np.arange(1, _CYCLES + 1), np.arange(WIDTH) + 0.5) * (2 * np.pi / WIDTH)
    return np.asarray(np.stack([np.cos(phases), np.sin(phases)]) * np.sqrt(2 / WIDTH), np.float32)


def _noise_by_place() -> Floats:
    upper_lid = 9 * np.clip((ELEVATION - 0.05) / 0.6, 0, 1) ** 2
    lower_lid = 0.4 * np.clip((-ELEVATION - 0.55) / 0.3, 0, 1) ** 2
    pupil_edge = 0.3 * np.exp(-(np.arange(HEIGHT)[:, None] + 0.5) / 3)
    return np.asarray(upper_lid + lower_lid + pupil_edge, np.float32)


def _noise_by_frequency() -> Floats:
    """Fine detail moves with small errors of outline and rotation; coarse detail is lighting."""
    waves, cycles = np.arange(_WAVES)[:, None], np.arange(1, _CYCLES + 1)
    return np.asarray(((waves / 7) ** 2 + (cycles / 40) ** 2 + (5 / cycles) ** 2) / 4, np.float32)


def patterns() -> Floats:
    """The orthonormal mixtures of waves that pick up least noise, steadiest first.

    The noise is the same on the left and the right, so cosines and sines are solved apart.
    """
    found = np.zeros((FEATURES // 2, 2, 2, _CYCLES * _WAVES), np.float32)
    for parity, around in enumerate(_around()):
        waves = np.einsum("wr,ca->cwra", COSINES[:_WAVES], around).reshape(-1, HEIGHT * WIDTH)
        noise = (waves * _noise_by_place().ravel()).astype(np.float64) @ waves.T
        steadiest = np.linalg.eigh(noise + np.diag(_noise_by_frequency().T.ravel()))[1]
        rows = steadiest.T[: FEATURES // 2]
        # LAPACK may return either sign.
        signs = np.sign(np.take_along_axis(rows, np.abs(rows).argmax(1)[:, None], 1))
        found[:, parity, parity] = rows * signs
    return found.reshape(FEATURES, -1)


def extractor() -> bytes:
    """Three matrix products, which is a tenth of the size of the one that they amount to."""
    weights = {
        "around": _around().reshape(-1, WIDTH).T,
        "outwards": COSINES[:_WAVES].T,
        "patterns": patterns().T,
    }
    nodes = [
        Node("MatMul", ["strip", "around"], ["cycles"]),
        Node("Transpose", ["cycles"], ["columns"], {"perm": [0, 1, 3, 2]}),
        Node("MatMul", ["columns", "outwards"], ["waves"]),
        Node("Flatten", ["waves"], ["spectrum"]),
        Node("MatMul", ["spectrum", "patterns"], ["embedding"]),
    ]
    shape: list[int | str] = ["batch", 1, HEIGHT, WIDTH]
    return Graph("strip", shape, nodes, weights, ["embedding"], {"": 17}).serialise()


def _gate(spec: ExtractorSpec, model: Path) -> Gate:
    embedder = Embedder(Iris(), Extractor(spec, model, backends.resolve(devices.BASE)))
    gate = voids.blank_gate(np.zeros(FEATURES, np.float32), np.eye(FEATURES, dtype=np.float32))
    pictures = [eyes.generate(identity, 0) for identity in range(_EYES)]
    return voids.with_voids(gate, list(voids.find(embedder, gate, pictures, _EYES)))


def _shipped_extractor() -> bytes:
    manifest = Manifest.read(folder := BUILT_IN / "iris")
    return manifest.path(folder, manifest.backbones[0].extractor.model).read_bytes()


def _schemes(spec: ExtractorSpec) -> list[Scheme]:
    qualities = {size: Quality(_FREEDOM * size, _COSINE) for size in range(160, FEATURES + 1, 16)}
    mean, matrix = np.zeros(FEATURES, np.float32), np.eye(FEATURES, dtype=np.float32)
    shape = shapes.choose(qualities, _BITS)
    scheme = shapes.scheme(
        Iris.id, spec, _PROFILES[0], mean, matrix, shape, lockers=_LOCKERS, agreement=_AGREEMENT
    )
    return [replace(scheme, profile=p, budget=_BUDGET, sharpness=_SHARPNESS) for p in _PROFILES]


def build(out: Path, *, new_extractor: bool = False) -> Manifest:
    """Rounding can give a new extractor another id, which would strand every record."""
    calibration.require_new(out)
    weights = extractor() if new_extractor else _shipped_extractor()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        spec = extractor_folder.write(
            folder, weights, height=HEIGHT, width=WIDTH, colour="grey", mean=NEUTRAL, scale=UNIT
        )
        schemes = _schemes(spec)
        method = f"assumes {_FREEDOM} degrees of freedom a dimension; see docs/iris.md"
        figures = {
            one.profile: fitting.profile_figures(one, _BITS, _FREEDOM * one.dimensions, method)
            for one in schemes
        }
        model = folder / extractor_folder.MODEL
        backbone = calibration.write_backbone(
            out, spec, model, schemes, figures, _gate(spec, model)
        )
    made_with = "python -m glancekey_export.iris_bundle"
    return Manifest("iris", Iris.id, (backbone,), made_with=made_with).write(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new or empty folder")
    parser.add_argument("--new-extractor", action="store_true", help="do not keep the shipped one")
    args = parser.parse_args()
    build(args.out, new_extractor=args.new_extractor)
