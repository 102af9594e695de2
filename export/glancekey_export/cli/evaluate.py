import argparse
import json
import os
from pathlib import Path
from typing import Any

from glancekey.basics.files import replacing
from glancekey.cli import common, terminal
from glancekey.cli.common import Result, Runner
from glancekey.errors import BadInput
from glancekey_export.calibrate.fiveeyes import Recipe
from glancekey_export.data import dataset, groups
from glancekey_export.evaluate import evaluation
from glancekey_export.report import findings, page, wording


def evaluate(parser: argparse.ArgumentParser) -> Runner:
    """Measure a bundle on people that it was not calibrated on: a folder for each in FOLDER.

    Each person's first images enrol, and each later group is one attempt. The results go to an
    HTML report and a JSON file beside it.

    example: glancekey evaluate people/ --enroll 5 --probe 3 -o report.html
    """
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--enroll", type=int, default=5, help="images that enrol (default: 5)")
    parser.add_argument("--probe", type=int, default=3, help="images to an attempt (default: 3)")
    parser.add_argument(
        "--impostors", type=int, default=100, help="full searches by other people (default: 100)"
    )
    parser.add_argument(
        "--stream", action="store_true", help="give the images one by one, as a camera does"
    )
    parser.add_argument(
        "--groups",
        type=Path,
        metavar="FILE.csv",
        help="also report each group: a header, then each person's folder name and their groups",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "-o", "--out", type=Path, default=Path("evaluation.html"), help="default: evaluation.html"
    )
    output.add_argument(
        "--no-report", action="store_true", help="print the main figures; no curves and no files"
    )
    parser.add_argument(
        "--calibration",
        type=Path,
        metavar="FOLDER",
        help="other people, for the statistics of the paper's method (default: those evaluated)",
    )
    parser.add_argument(
        "--subsets",
        type=int,
        default=Recipe.subsets,
        metavar="N",
        help="lockers in the curves of the paper's method (default: 200000)",
    )
    common.add_bundle(parser)

    def run(args: argparse.Namespace) -> Result:
        protocol = {"enroll": args.enroll, "probe": args.probe, "impostors": args.impostors}
        protocol["stream"] = args.stream
        protocol["groups"] = args.groups and _groups(args.groups, args.folder)
        if args.no_report:
            found = evaluation.evaluate(common.load_bundle(args), args.folder, **protocol)
            return Result(_summary(found), found)
        html, data = _outputs(args.out)
        found = findings.gather(
            common.load_bundle(args),
            args.folder,
            calibration=args.calibration,
            subsets=args.subsets,
            **protocol,
        )
        for path, text in ((data, json.dumps(found, indent=1) + "\n"), (html, page.render(found))):
            with replacing(path) as file:
                file.write(text.encode(errors="replace"))  # a folder's name may not be UTF-8
        return Result(f"{_summary(found)}\nwrote {html} and {data}", found)

    return run


def _groups(path: Path, folder: Path) -> groups.Groups:
    found = groups.read(path, dataset.people(folder))
    for note in found.notes:
        terminal.note(f"{path}: {note}")
    return found


def _outputs(out: Path) -> tuple[Path, Path]:
    """Checked first, as the work takes minutes."""
    if out.suffix != ".html":
        raise BadInput(f"the report's name must end in .html, unlike {out}")
    paths = out, out.with_suffix(".json")
    if (
        not out.parent.is_dir()
        or not os.access(out.parent, os.W_OK)
        or any(map(Path.is_dir, paths))
    ):
        raise BadInput(f"cannot write {out}; name a file in a folder that you can write to")
    return paths


def _summary(found: dict[str, Any]) -> str:
    for line in wording.skipped(found):
        terminal.note(line)
    rows = [(label.lower(), f"{value} ({note})") for label, value, note in wording.headline(found)]
    rows += [("failed", f"{count} ({why})") for why, count in found["failures"].items()]
    rows += [
        ("attack work", f"2^{attack['median']:.0f} hashes (median) with {wording.ATTACKS[name]}")
        for name, attack in found.get("attack_work", {}).items()
    ]
    rows += [(label.lower(), text) for label, text in wording.conditions(found)]
    parts = [[f"{label:<15}{text}" for label, text in rows]]
    if columns := found["groups"]:
        parts += [_aligned(wording.group_table(*column)) for column in columns.items()]
        parts.append(wording.small_groups())
    return "\n\n".join(map("\n".join, parts))


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
