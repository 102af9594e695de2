"""Several evaluations side by side, as one SVG on standard output.

example: python -m glancekey_export.report.overview face.json iris.json > accept-rate.svg
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from glancekey_export.report import figures, wording
from glancekey_export.report.chart import ACCEPTED, FONT, Axis, Chart, text

_WIDTH, _HEIGHT, _TITLE = 430, 250, 24


def overview(evaluations: Sequence[figures.Findings]) -> str:
    panels, height = [], 0
    for index, found in enumerate(evaluations):
        series = [
            figures.method(found, "symbols", "guided")._replace(name="glancekey"),
            figures.method(found, "zeta", "plain")._replace(name="FiveEyes method"),
        ]
        chart = Chart(Axis("Bits, estimated", figures.span(series)), ACCEPTED, _WIDTH, _HEIGHT)
        body, height = chart.draw(series)
        title = f"{found['folder']}, {found['enroll']} + {found['probe']} images"
        place = f'transform="translate({index * _WIDTH + 6} {_TITLE})"'
        panels.append(f"<g {place}>{text(_WIDTH / 2 + 20, -2, title)}\n{body}</g>\n")
    size = f'width="{_WIDTH * len(panels) + 12}" height="{height + _TITLE + 4}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {FONT}>\n'
        "<title>Accept rate against bits</title>\n"
        f'<rect {size} rx="6" fill="#fff"/>\n{"".join(panels)}</svg>'
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="JSON from `glancekey evaluate`")
    results = [json.loads(path.read_text()) for path in parser.parse_args().files]
    for result in results:
        if result["bits"] is None:
            parser.error(f"{result['folder']} has no curves: {wording.too_few(result)}")
    print(overview(results))
