"""`glancekey export` and `glancekey import`."""

import argparse
import re
import sys
from dataclasses import asdict, replace
from pathlib import Path

from glancekey.cli.common import Result, Runner
from glancekey.errors import BadInput
from glancekey.formats.manifest import COLOURS
from glancekey.runtime import devices
from glancekey_export.convert import exporter, importer, parity
from glancekey_export.estimate.strength import FEWEST_PEOPLE

_NO_BITS = f"no estimate of bits (that takes {FEWEST_PEOPLE} people)"


def export(parser: argparse.ArgumentParser) -> Runner:
    """Convert every extractor of a bundle for a device, and check that the keys survive.

    The check enrols on the reference model and verifies on the exported one. A model that loses
    over a point of accept rate is tried again with its most harmful layers in float, and then
    refused. OUT is the whole bundle plus the new models: earlier enrolments open with it.
    """
    parser.add_argument("bundle", metavar="BUNDLE", help="face, iris or a folder")
    parser.add_argument(
        "--device",
        required=True,
        metavar="NAME",
        help=f"{', '.join(devices.names())}, or a .toml profile; it need not be present here",
    )
    parser.add_argument(
        "--images",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="a folder of images for each person, like those that the device will see",
    )
    parser.add_argument("-o", "--out", type=Path, required=True, help="a new folder")
    parser.add_argument(
        "--precision",
        choices=devices.PRECISIONS,
        help="int8-a16 has 16-bit activations (default: the device profile's)",
    )
    parser.add_argument(
        "--limit",
        type=int,
        default=parity.IMAGES,
        metavar="N",
        help="about how many images, and attempts, the check takes (default: %(default)s)",
    )

    def run(args: argparse.Namespace) -> Result:
        if not 20 <= args.limit <= 100_000:
            raise BadInput("--limit must be from 20 to 100,000")
        device = devices.profile(args.device)
        device = replace(device, precision=args.precision or device.precision)
        reports = exporter.export(
            args.bundle,
            device,
            args.images,
            args.out,
            limit=args.limit,
            say=lambda text: print(text, file=sys.stderr),
        )
        lines = [line for report in reports for line in _describe(report, device)]
        data = {"bundle": str(args.out), "device": device.name, "extractors": reports}
        return Result("\n".join([*lines, f"wrote {args.out}"]), data)

    return run


def _describe(report: exporter.Report, device: devices.Device) -> list[str]:
    lines = [
        f"{report['extractor']} for {device.name}: {report['precision']}, "
        f"{report['layers_in_fp32']} of {report['layers']} layers in fp32, "
        f"{report['bytes'] / 1e6:.1f} MB"
    ]
    if "npu_share" in report:
        lines.append(f"  Vela puts {report['npu_share']:.0%} of the operators on the NPU")
    if report["checked_on"] != device.name:
        lines.append(f"  checked on {report['checked_on']}, not on the device itself")
    for profile, figures in report["profiles"].items():
        rates, bits = figures["accept_rate"], figures["bits"]
        lines.append(
            f"  {profile}: cosine {figures['cosine']:.4f}, "
            f"{figures['symbols_changed']:.1%} of symbols changed, "
            f"accept rate {rates[0]:.1%} -> {rates[1]:.1%} in {figures['attempts']} attempts, "
            + (f"bits {bits[0]:.1f} -> {bits[1]:.1f}" if bits else _NO_BITS)
        )
    return lines


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,4})(?:x([0-9]{1,4}))?", text)):
        raise argparse.ArgumentTypeError("give one side, or HEIGHTxWIDTH such as 112x96")
    return int(match[1]), int(match[2] or match[1])


def import_model(parser: argparse.ArgumentParser) -> Runner:
    """Bring in an extractor of your own, for `glancekey calibrate --extractor OUT`.

    The model takes a batch of aligned crops, channels first, as (pixel - MEAN) / SCALE with
    pixels from 0 to 255. The defaults suit ArcFace models. OUT holds ONNX only; reading a
    PyTorch source can run code in it, so import only what you trust.
    """
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="an .onnx, .pt2 or TorchScript file, or FILE.py:FUNCTION or MODULE:FUNCTION "
        "that returns a torch module",
    )
    parser.add_argument("-o", "--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--weights", type=Path, metavar="FILE", help="a state dict for FUNCTION")
    parser.add_argument("--size", type=_size, default="112", metavar="HxW", help="(default: 112)")
    parser.add_argument(
        "--colour", "--color", choices=COLOURS, default="rgb", help="(default: rgb)"
    )
    parser.add_argument("--mean", type=float, default=127.5, help="(default: %(default)s)")
    parser.add_argument("--scale", type=float, default=127.5, help="(default: %(default)s)")

    def run(args: argparse.Namespace) -> Result:
        spec = importer.import_extractor(
            args.model,
            args.out,
            height=args.size[0],
            width=args.size[1],
            colour=args.colour,
            mean=args.mean,
            scale=args.scale,
            weights=args.weights,
        )
        text = (
            f"wrote {args.out}: extractor {spec.id}, {spec.features} values\n"
            f"next: glancekey calibrate FOLDER --extractor {args.out} -o BUNDLE"
        )
        return Result(text, {"folder": str(args.out), **asdict(spec)})

    return run
