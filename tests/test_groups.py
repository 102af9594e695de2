"""`evaluate --groups`: the CSV as people save it, and each group's figures."""

import json
import re

import cv2
import numpy as np
import pytest

from glancekey import BadInput, Bundle, eyes
from glancekey.cli import main
from glancekey_export.data import groups
from glancekey_export.data.groups import NOT_GIVEN
from glancekey_export.estimate import strength

PEOPLE = [f"{number:03}" for number in range(1, 9)]
CSV = "id,age,town\n" + "".join(
    f"{person},{20 + 3 * n},{'Köln' if n % 2 else 'Oslo'}\n" for n, person in enumerate(PEOPLE)
)
COLUMNS = {
    "age": {"20 to 29": PEOPLE[:4], "32 to 41": PEOPLE[4:]},
    "town": {"Köln": PEOPLE[1::2], "Oslo": PEOPLE[::2]},
}
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def read(tmp_path):
    def read(content, people=PEOPLE):
        (path := tmp_path / "people.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return groups.read(path, people)

    return read


SAVED = {
    "plain": CSV,
    "BOM and CRLF": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": re.sub(r";(\d+);", r";\1,0;", CSV.replace(",", ";")),
    "no leading zeros": CSV.replace("\n00", "\n"),
    "ids as floats": re.sub(r"\n00(\d)", r"\n\1.0", CSV),
    "spaces and case": CSV.replace(",", " , ").replace("38 , Oslo", "38 , OSLO"),
    "a title and empty rows": "Our people,,\n\n" + CSV + ",,\n\n",
    "row numbers": "," + re.sub(r"\n(?=00(\d))", lambda row: f"\n{int(row[1]) - 1},", CSV),
    "trailing commas": CSV.replace("\n", ",\n"),
    "a repeated row": CSV + "001,20,Oslo\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_was_saved_it_reads_alike(read, how):
    assert read(SAVED[how]) == (COLUMNS, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no row starts with"),
        ("id\n001\n002\n", "no row starts with"),
        (CSV.replace("\n0", "\ns0"), "such as '001'"),
        (CSV.partition("\n")[2], "line 1 must give each column a name"),
        (CSV.replace("town", "age"), "line 1 must give each column a name"),
        (CSV.encode("cp1252"), "save it as CSV in UTF-8"),
        (CSV + "1,20,Rome\n", "lines 2 and 10 disagree about '001'"),
        (CSV.replace("20,Oslo", "20,Oslo, Norway"), "line 2 has more cells"),
        (CSV.replace("20,", "2O,"), "age is '2O' for '001'"),
        (CSV.replace("20,Oslo", '20,"Oslo'), "quote"),
        ("id,town\n001,\n", "no column"),
    ],
)
def test_what_cannot_be_read_is_explained(read, content, message):
    with pytest.raises(BadInput, match=f"people.csv: .*{message}"):
        read(content)


def test_whoever_is_missing_on_either_side_is_named(read):
    text = CSV.replace("008,", "009,").replace("20,Oslo", "NA,")
    columns, notes = read(text)
    assert columns["age"][NOT_GIVEN] == columns["town"][NOT_GIVEN] == ["001", "008"]
    assert notes == ["line 9: '009' has no folder of images", "'008' has no row"]


def test_folders_that_differ_only_in_zeros_are_not_confused(read):
    columns, notes = read("id,town\n1,Oslo\n01,Rome\n001,Rome\n", ["01", "1"])
    assert columns == {"town": {"Oslo": ["1"], "Rome": ["01"]}} and len(notes) == 1


def test_ranges_keep_equal_values_together_and_hold_about_as_many_each(read):
    ages = np.random.default_rng(0).integers(18, 60, 200).tolist()
    people = [str(number) for number in range(len(ages))]
    text = "id,age\n" + "".join(f"{number},{age}\n" for number, age in enumerate(ages))
    bands = read(text, people).columns["age"]
    assert len(bands) == 4 and all(40 <= len(members) <= 60 for members in bands.values())
    for name, members in bands.items():
        low, high = map(int, name.split(" to "))
        assert set(members) == {p for p in people if low <= ages[int(p)] <= high}


def test_a_column_of_names_is_left_out(read):
    columns, notes = read("id,name,code\n" + "".join(f"{p},Ada {p},{int(p) % 2}\n" for p in PEOPLE))
    assert columns == {"code": {"0": PEOPLE[1::2], "1": PEOPLE[::2]}} and "'name'" in notes[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Eyes 0 to 3 make an attempt, and that of eye 0 fails. Twenty more count for bits only."""
    folder = tmp_path_factory.mktemp("eyes")
    for eye in range(24):
        (folder / f"eye{eye}").mkdir()
        for capture in range(2 if eye < 4 else 1):
            cv2.imwrite(folder / f"eye{eye}/{capture}.png", eyes.generate(eye, capture, degrees=0))
    cv2.imwrite(folder / "eye0/1.png", np.full((240, 320), 128, np.uint8))
    return folder


def evaluate(folder, table, *options):
    protocol = "--bundle", "iris", "--enroll", "1", "--probe", "1", "--impostors", "0"
    return main(["evaluate", str(folder), *protocol, "--groups", str(table), *map(str, options)])


def test_each_group_has_its_own_figures(folder, iris, tmp_path, capsys):
    rows = [f"eye{eye},{MARKUP if eye < 2 else 'rest'}\n" for eye in range(23)]
    (table := tmp_path / "people.csv").write_text("".join(["id,kind\n", *rows]))
    assert evaluate(folder, table, "--no-report", "--json") == 0
    out, err = capsys.readouterr()
    small, rest, unlisted = json.loads(out)["groups"]["kind"].values()
    counts = [(g["people"], g["accepted"], g["attempts"]) for g in (small, rest, unlisted)]
    assert counts == [(2, 1, 2), (21, 2, 2), (1, 0, 0)] and "'eye23' has no row" in err
    assert small["bits"] is None and unlisted["accept_rate"] is None
    assert rest["accept_rate_interval"] == pytest.approx(strength.interval(2, 2))
    names = sorted(f"eye{eye}" for eye in range(2, 23))
    readings = np.stack([iris.embed(folder / name / "0.png") for name in names])
    expected = strength.strength(iris.schemes[0], readings)
    assert rest["bits_interval"] == pytest.approx(expected.interval, abs=0.1)

    assert evaluate(folder, table, "--no-report") == 0
    out = capsys.readouterr().out
    assert re.search(rf"{re.escape(MARKUP)} +2 +too few +50.0% \(1 of 2\)", out)
    assert "Small groups show little" in out


def test_the_file_is_checked_before_any_model_is_loaded(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.delattr(Bundle, "load")
    assert evaluate(folder, tmp_path / "gone.csv", "--no-report") == 2
    assert "gone.csv: No such file" in capsys.readouterr().err
