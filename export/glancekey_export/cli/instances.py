import argparse
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from glancekey.bundle import BUILT_IN
from glancekey.cli.common import Result, Runner
from glancekey.errors import BadInput
from glancekey.pipeline.modality import NAMES
from glancekey_export.instances import pool
from glancekey_export.instances.audit import TOLERANCE, Audit


def _bundle(text: str) -> Path:
    return BUILT_IN / text if text in NAMES else Path(text)


def _matrix(cell: Callable[[int, int], str], size: int) -> Iterator[str]:
    yield "   " + "".join(f"{column + 1:>12}" for column in range(size))
    for row in range(size):
        yield f"{row + 1:>3}" + "".join(f"{cell(row, column):>12}" for column in range(size))


def _describe(audit: Audit) -> str:
    own = [verdict.separation for verdict in audit.instances]

    def score(row: int, column: int) -> str:
        if row == column:
            return f"{own[row].d_prime:.2f}/{own[row].threshold:.2f}"
        highest = audit.cross_genuine[row][column]
        return "n/a" if highest is None else f"{highest:.2f}"

    def mapped(row: int, column: int) -> str:
        if row == column:
            return f"({own[row].accepted:.1%})"
        return f"{audit.mapped_accepted[row][column]:.1%}"

    lines = [
        f"{number:>3} {verdict.name} ({'member' if verdict.member else 'candidate'}): "
        + (f"rejected, {'; '.join(verdict.problems)}" if verdict.problems else "passes")
        for number, verdict in enumerate(audit.instances, 1)
    ]
    lines += [
        "\nd-prime/threshold on the diagonal; off it, the highest genuine score across instances",
        *_matrix(score, len(own)),
        "d-prime {mean:.2f}, standard deviation {deviation:.2f}".format(
            **audit.spread()["d_prime"]
        ),
        "\ngenuine pairs accepted after a linear map from row to column (the instance's own rate)",
        *_matrix(mapped, len(own)),
        f"{own[0].genuine_pairs:,} genuine and {own[0].impostor_pairs:,} impostor pairs; "
        "thresholds are for 1 false match in 10,000",
    ]
    return "\n".join(lines)


def _list(args: argparse.Namespace) -> Result:
    members = pool.members(args.bundle)
    lines = []
    for number, member in enumerate(members, 1):
        profiles = ", ".join(
            f"{name} (about {figures['bits']} bits)" if "bits" in figures else name
            for name, figures in member["profiles"].items()
        )
        lines.append(
            f"{number:>3} {pool.short(member['extractor'])}  {member['features']} values  "
            f"{profiles}  exports: {', '.join(member['exports']) or 'none'}"
        )
    return Result("\n".join(lines), {"instances": members})


def _audit_options(args: argparse.Namespace) -> dict[str, Any]:
    return {"calibration": args.calibration, "test": args.test, "tolerance": args.tolerance}


def _audit(args: argparse.Namespace) -> Result:
    if args.picture and not find_spec("matplotlib"):
        raise BadInput('--picture needs matplotlib: pip install ".[train]"')
    if args.picture and not args.picture.parent.is_dir():
        raise BadInput(f"there is no folder {args.picture.parent} for the picture")
    audit = pool.audit(args.bundle, args.extractors, **_audit_options(args))
    if args.picture:
        from glancekey_export.instances.audit_picture import draw

        draw(audit, args.picture)
    return Result(_describe(audit), audit.report())


def _add(args: argparse.Namespace) -> Result:
    audit = pool.add(args.bundle, args.extractors, force=args.force, **_audit_options(args))
    members = pool.members(args.bundle)
    text = f"{_describe(audit)}\n\n{args.bundle} now has {len(members)} trained instances"
    if exported := members[0]["exports"]:
        text += f"; run `glancekey export` again for {', '.join(exported)}"
    return Result(text, {"instances": members, "audit": audit.report()})


def instances(parser: argparse.ArgumentParser) -> Runner:
    """Manage the trained instances of a bundle. Revocation moves a user to the next one.

    example: glancekey instances add --bundle b run/face-1 --calibration people --test others
    """
    actions = parser.add_subparsers(required=True)

    def action(name: str, run: Runner, text: str) -> argparse.ArgumentParser:
        made = actions.add_parser(name, help=text, description=text)
        made.add_argument("--bundle", type=_bundle, required=True, help="face, iris or a folder")
        made.set_defaults(run=run)
        return made

    action("list", _list, "list the trained instances")
    audit = action("audit", _audit, "compare the instances, and any candidates, with each other")
    add = action("add", _add, "audit extractors, then calibrate them into the bundle")
    for made, count in ((audit, "*"), (add, "+")):
        made.add_argument(
            "extractors", type=Path, nargs=count, metavar="EXTRACTOR",
            help="candidates: folders from `train` or `import`",
        )  # fmt: skip
        for name, text in (("--calibration", "people to fit on"), ("--test", "others to score on")):
            made.add_argument(name, type=Path, required=True, metavar="FOLDER", help=text)
        made.add_argument(
            "--tolerance", type=float, default=TOLERANCE, metavar="SHARE",
            help="how far below the pool's d-prime an instance may lie (default: %(default)s)",
        )  # fmt: skip
    audit.add_argument("--picture", type=Path, metavar="PNG", help="draw the matrices")
    add.add_argument("--force", action="store_true", help="add even what the audit rejects")

    def run(args: argparse.Namespace) -> Result:
        result: Result = args.run(args)
        return result

    return run
