import argparse
import shlex
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from glancekey.cli.common import Result, Runner
from glancekey.pipeline.modality import NAMES
from glancekey_export.calibrate import calibration as setup
from glancekey_export.calibrate import fiveeyes
from glancekey_export.calibrate.fiveeyes import Recipe
from glancekey_export.calibrate.sample import trained_images
from glancekey_export.calibrate.zeta import WEIGHTINGS


def calibrate(parser: argparse.ArgumentParser) -> Runner:
    """Make a bundle from images: FOLDER holds a folder for each person.

    Use people who will not be evaluated; hundreds at least, some with several images.

    example: glancekey calibrate people/ -o my-bundle --target-bits 72
    """
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("-o", "--out", type=Path, default=Path("bundle"), help="default: bundle")
    parser.add_argument("--modality", choices=NAMES, default="face")
    parser.add_argument(
        "--extractor", type=Path, help="a folder from `train` or `import` (default: the built-in)"
    )
    parser.add_argument(
        "--target-bits",
        type=float,
        metavar="N",
        help="make one profile of at least N bits (24 to 128), in place of default and strong",
    )
    parser.add_argument("--lockers", type=int, help="18 bytes each; more accept a little more")
    _add_fiveeyes(parser)

    def run(args: argparse.Namespace) -> Result:
        if seen := trained_images(args.folder, args.extractor):
            print(
                f"warning: the extractor was trained on {seen:,} of these images, so the bits "
                "will be overstated; run `glancekey evaluate` on other people",
                file=sys.stderr,
            )
        # Only the last parts of paths are recorded: a bundle is shared, a home folder is not.
        words = ("/".join(Path(word).parts[-2:]) for word in sys.argv[1:])
        manifest = setup.calibrate(
            args.folder,
            args.out,
            modality=args.modality,
            extractor=args.extractor,
            targets=None if args.target_bits is None else {"default": args.target_bits},
            lockers=args.lockers,
            recipes=_recipes(args),
            made_with=shlex.join(["glancekey", *words]),
        )
        figures = manifest.backbones[0].figures
        lines = [_describe(name, entry) for name, entry in figures.items()]
        text = "\n".join([f"wrote {args.out}", *lines])
        return Result(text, {"bundle": str(args.out), "profiles": figures})

    return run


def _describe(profile: str, figures: dict[str, Any]) -> str:
    line = f"  {profile}: about {figures['bits']} bits"
    if (rate := figures.get("predicted_accept_rate")) is None:
        return line
    return f"{line}, predicted to accept {rate:.0%} (5 images enrol, 3 verify)"


def number_or_auto(text: str) -> float | None:
    return None if text == "auto" else float(text)


def _add_fiveeyes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "the FiveEyes paper's method",
        "Sign bits, majority vote and the plain scan. Any option after the first adds the\n"
        "profile fiveeyes, which is otherwise like fiveeyes-mid.",
        argument_default=argparse.SUPPRESS,
    )
    group.add_argument(
        "--fiveeyes",
        action="store_true",
        default=False,
        help="add the profiles fiveeyes-mid and fiveeyes-high (110 MB)",
    )
    group.add_argument("--subsets", type=int, metavar="N", help="to keep (default: 200000)")
    group.add_argument("--subset-size", type=int, dest="size", metavar="K", help="default: 80")
    group.add_argument(
        "--zeta", type=number_or_auto, help="0 is uniform, auto estimates it (default: 20)"
    )
    group.add_argument("--weighting", choices=WEIGHTINGS, help="default: entropy")
    group.add_argument(
        "--drop",
        type=float,
        metavar="SHARE",
        help="of the subsets drawn, the weakest (default: 0.2)",
    )
    group.add_argument(
        "--signs",
        choices=fiveeyes.SIGNS,
        help="of the extractor's own outputs, or of 1024 hyperplanes (default: own if 512 vary)",
    )


def _recipes(args: argparse.Namespace) -> dict[str, Recipe]:
    recipes = dict(fiveeyes.PROFILES) if args.fiveeyes else {}
    if given := {f.name: getattr(args, f.name) for f in fields(Recipe) if f.name in args}:
        recipes["fiveeyes"] = Recipe(**given)
    return recipes
