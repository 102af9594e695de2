"""`glancekey models`."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from glancekey.cli.common import Result, Runner
from glancekey.errors import BadInput
from glancekey.runtime import backends, download
from glancekey.runtime.models import FACE, PUBLISHED, prepared


def models(parser: argparse.ArgumentParser) -> Runner:
    """Download the published models, or list them. Each is checked against its pinned SHA-256.

    They are kept in $GLANCEKEY_MODELS, or else in ~/.local/share/glancekey/models. HF_ENDPOINT
    names a hub other than huggingface.co. No other command uses the network.
    """
    parser.add_argument("action", nargs="?", choices=("list", "pull"), default="list")
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"of {', '.join(PUBLISHED)} (default for pull: {' and '.join(FACE)})",
    )
    parser.add_argument(
        "--from", dest="source", type=Path, metavar="FOLDER", help="pull from here, not the hub"
    )

    def run(args: argparse.Namespace) -> Result:
        if unknown := set(args.names) - set(PUBLISHED):
            raise BadInput(f"no model is called {min(unknown)!r}; there are {', '.join(PUBLISHED)}")
        if args.action == "list":
            return listing(args.names or PUBLISHED)
        names = args.names or FACE
        for name in names:
            download.pull(PUBLISHED[name], args.source)
            if name in FACE and backends.package("onnxruntime"):
                prepared(name)  # now, so that the first login does not wait for it
        return listing(names)

    return run


def listing(names: Iterable[str]) -> Result:
    lines, entries = ["models"], []
    for name in names:
        model = PUBLISHED[name]
        fault = model.fault()
        use = "" if name in FACE else " (only for training)"
        lines.append(f"  {name:<9} {model.path} {fault or 'is ready'}{use}")
        entries.append(
            {"name": name, "path": str(model.path), "sha256": model.sha256, "fault": fault}
        )
    return Result("\n".join(lines), {"models": entries})
