"""An audit as a picture: the relationship matrix, beside what a linear map undoes of it."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glancekey.basics.files import replacing
from glancekey_export.instances.audit import Audit, Matrix


def _panel(axes: Axes, audit: Audit, title: str, cells: list[list[tuple[float, str]]]) -> None:
    axes.imshow([[value for value, _ in row] for row in cells], cmap="Blues", vmin=0, vmax=1)
    for row, entries in enumerate(cells):
        for column, (value, text) in enumerate(entries):
            colour = "white" if value > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour)
    names = [
        Path(verdict.name).name[-14:] + ("\n(rejected)" if verdict.problems else "")
        for verdict in audit.instances
    ]
    axes.set_xticks(range(len(names)), names, parse_math=False, fontsize="small")
    axes.set_yticks(range(len(names)), names, parse_math=False, fontsize="small")
    axes.set(xlabel="instance in use", ylabel="instance that leaked")
    axes.set_title(title, fontsize="medium")


def draw(audit: Audit, path: Path) -> None:
    """Write a PNG file."""

    def off_diagonal(matrix: Matrix, form: str) -> list[list[tuple[float, str]]]:
        return [
            [(np.nan, "n/a") if value is None else (value, format(value, form)) for value in row]
            for row in matrix
        ]

    scores = off_diagonal(audit.cross_genuine, ".2f")
    mapped = off_diagonal(audit.mapped_accepted, ".0%")
    for index, verdict in enumerate(audit.instances):
        own = verdict.separation
        scores[index][index] = own.threshold, f"d' {own.d_prime:.2f}\n{own.threshold:.2f}"
        mapped[index][index] = own.accepted, f"own\n{own.accepted:.0%}"

    side = min(2.2 + 0.95 * max(len(audit.instances), 3), 30)
    figure = Figure((2 * side, side), layout="constrained")
    d_prime = audit.spread()["d_prime"]
    figure.suptitle(f"d-prime {d_prime['mean']:.2f} ± {d_prime['deviation']:.2f}")
    title = "Diagonal: d-prime and 1-in-10,000 threshold\nElsewhere: highest genuine score"
    _panel(figure.add_subplot(1, 2, 1), audit, title, scores)
    title = "Genuine pairs accepted after a linear map\nfitted on other people"
    _panel(figure.add_subplot(1, 2, 2), audit, title, mapped)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)
