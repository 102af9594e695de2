"""Which groups people belong to, from a CSV file: their folder's name, then any columns."""

import csv
import io
import re
import unicodedata
from bisect import bisect_left, bisect_right
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from glancekey.basics.text import shown
from glancekey.errors import BadInput

NOT_GIVEN = "(not given)"
_BLANK = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d+)?")
_MOST_BYTES = 64 << 20
_MOST_BANDS, _BAND_PEOPLE = 4, 25
_FEW_VALUES = 5  # so few numbers are codes, and so few labels name nobody


class Groups(NamedTuple):
    columns: dict[str, dict[str, list[str]]]  # the people of each group of each column
    notes: list[str]  # on what was left out; they name people


class _Row(NamedTuple):
    line: int
    cells: list[str]
    runs_on: bool = False  # a stray quote would swallow the rows below it


def read(path: Path, people: Collection[str]) -> Groups:
    """`people` are the names of the folders."""
    try:
        return _groups(_text(path), people)
    except (BadInput, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise BadInput(str(error.strerror)) from None
    encoding = "utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    with suppress(UnicodeDecodeError):
        if len(data) <= _MOST_BYTES and "\0" not in (text := data.decode(encoding)):
            return unicodedata.normalize("NFC", text)
    raise BadInput("this is not UTF-8 text of up to 64 MB; save it as CSV in UTF-8")


def _groups(text: str, people: Collection[str]) -> Groups:
    find = _finder(people)
    tables = (_table(text, delimiter) for delimiter in ",;\t|")
    table = max(tables, key=lambda rows: sum(bool(find(row.cells[0])) for row in rows))
    if not any(find(row.cells[0]) for row in table):
        raise BadInput(
            f"no row starts with the name of a person's folder, such as {min(people)!r}, and "
            "then a group; put those names in the first column"
        )
    header, *rows = table
    if cut := next((row for row in table if row.runs_on), None):
        raise BadInput(f"a quote that opens on line {cut.line} does not close there")
    if find(header.cells[0]) or len(set(header.cells[1:])) < len(header.cells) - 1:
        raise BadInput(f"line {header.line} must give each column a name of its own")
    listed: dict[str, _Row] = {}
    notes = []
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise BadInput(f"line {row.line} has more cells than the header; quote those values")
        if (person := find(row.cells[0])) is None:
            notes.append(f"line {row.line}: {row.cells[0]!r} has no folder of images")
        elif (first := listed.setdefault(person, row)).cells[1:] != row.cells[1:]:
            raise BadInput(f"lines {first.line} and {row.line} disagree about {person!r}")
    notes += [f"{person!r} has no row" for person in people if person not in listed]
    columns = {}
    for place, name in enumerate(header.cells[1:], 1):
        cells = {p: row.cells[place] for p, row in listed.items()}
        given = {p: cell for p, cell in cells.items() if cell.casefold() not in _BLANK}
        if groups := _bands(name, given) or _labels(given):
            rest = [person for person in people if person not in given]
            columns[shown(name)] = groups | ({NOT_GIVEN: rest} if rest else {})
        else:
            notes.append(f"column {name!r} is left out, as it puts hardly anyone together")
    if not columns:
        raise BadInput("no column after the first puts people in groups")
    return Groups(columns, notes)


def _table(text: str, delimiter: str) -> list[_Row]:
    """From the header on. Columns with no name, such as row numbers, are left out."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    for cells in reader:
        runs_on = any("\n" in cell and delimiter in cell for cell in cells)
        rows.append(_Row(line, [" ".join(cell.split()) for cell in cells], runs_on))
        line = reader.line_num + 1
    rows = list(dropwhile(lambda row: sum(map(bool, row.cells)) < 2, rows))  # titles
    named = [place for place, name in enumerate(rows[0].cells) if name] if rows else []

    def named_cells(cells: list[str]) -> Iterator[str]:
        yield from (cells[place] if place < len(cells) else "" for place in named)
        yield from filter(None, cells[named[-1] + 1 :])

    return [row._replace(cells=list(named_cells(row.cells))) for row in rows if any(row.cells)]


def _finder(people: Collection[str]) -> Callable[[str], str | None]:
    """A spreadsheet turns 007 into 7 or 7.0. That is the same name, if only one folder fits."""

    def plain(name: str) -> str:
        return re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", unicodedata.normalize("NFC", name).casefold())

    counts = Counter(map(plain, people))
    loose = {plain(person): person for person in people if counts[plain(person)] == 1}
    return lambda name: name if name in people else loose.get(plain(name))


def _labels(given: dict[str, str]) -> dict[str, list[str]]:
    """Empty for a column of names or the like, which must not reach a report."""
    groups = defaultdict(list)
    for person, label in sorted(given.items()):
        groups[label.casefold()].append(person)
    if len(groups) > max(_FEW_VALUES, len(given) / 2):
        return {}
    return {shown(given[members[0]]): members for _, members in sorted(groups.items())}


def _bands(column: str, given: dict[str, str]) -> dict[str, list[str]]:
    """Ranges with about as many people each. Empty unless the column is a quantity."""
    numbers = {p: float(v.replace(",", ".")) for p, v in given.items() if _NUMBER.fullmatch(v)}
    if len(set(numbers.values())) <= _FEW_VALUES:
        return {}
    if odd := [person for person in given if person not in numbers]:
        raise BadInput(f"{column} is {given[odd[0]]!r} for {odd[0]!r}; give a number or nothing")
    ordered, count = sorted(numbers.values()), len(numbers) // _BAND_PEOPLE
    count = min(max(count, 2), _MOST_BANDS)
    bands = defaultdict(list)
    for person, number in sorted(numbers.items(), key=lambda item: item[::-1]):
        rank = (bisect_left(ordered, number) + bisect_right(ordered, number)) / 2  # of its ties
        bands[int(count * rank / len(ordered))].append(person)
    return {f"{numbers[b[0]]:.15g} to {numbers[b[-1]]:.15g}": b for b in bands.values()}
