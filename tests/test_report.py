"""The report's verdict and wording, on findings that the tests vary."""

import json
import re
from html import escape

import cv2
import pytest

from glancekey import eyes
from glancekey_export.report import findings, page, verdict, wording
from glancekey_export.report.verdict import Grade

GOOD = {
    "accepted": 96,
    "attempts": 100,
    "accept_rate": 0.96,
    "accept_rate_interval": (0.9, 0.99),
    "failures": {"no match": 4},
    "people": 100,
    "bits": 64.0,
    "calibrated_bits": 65.0,
    "impostor_searches": 100,
    "false_accepts": 0,
}


@pytest.fixture(scope="module")
def five_eyes(iris, tmp_path_factory):
    folder = tmp_path_factory.mktemp("eyes")
    for eye in range(5):
        (folder / str(eye)).mkdir()
        for capture in range(4):
            cv2.imwrite(str(folder / f"{eye}/{capture}.png"), eyes.generate(eye, capture))
    return json.loads(json.dumps(findings.gather(iris, folder, enroll=3, probe=1, impostors=1)))


@pytest.mark.parametrize(
    ("changes", "grade", "reason"),
    [
        ({}, Grade.FIT, "96 of 100"),
        ({"accept_rate": 0.85}, Grade.RESERVED, "more images"),
        ({"accept_rate": 0.5, "failures": {"probe refused": 50}}, Grade.UNFIT, "probe refused"),
        ({"accept_rate_interval": (0.48, 1)}, Grade.UNKNOWN, "may be 48%"),
        ({"bits": 50.0}, Grade.RESERVED, "made for 65"),
        ({"bits": 44.0, "calibrated_bits": 44.0}, Grade.RESERVED, "--target-bits"),
        ({"bits": 8.0}, Grade.UNFIT, "too much alike"),
        ({"bits": 30.0, "calibrated_bits": None}, Grade.UNFIT, "too weak"),
        ({"bits": None, "people": 5}, Grade.UNKNOWN, "5 people are too few"),
        ({"impostor_searches": 0}, Grade.UNKNOWN, "--impostors"),
        ({"false_accepts": 1}, Grade.UNFIT, "Someone else got the key"),
        ({"false_accepts": 1, "bits": None}, Grade.UNFIT, "Someone else got the key"),
    ],
)
def test_the_worst_finding_decides_the_verdict_and_comes_first(changes, grade, reason):
    found = verdict.fitness(GOOD | changes)
    assert found.grade is grade
    assert reason in found.reasons[0]


def test_the_thiefs_figures_are_the_counted_ones():
    photo = {"log2_hashes": [3, 9, 24, 31], "victims": 4, "median": 16.4}
    blind = {"mean": {"tenth_percentile": 61}, "collection": {"tenth_percentile": 52}}
    _, (_, with_photo, without) = verdict.thief({"attack_work": {"photo": photo, **blind}})
    assert "opens 3 of 4 records" in with_photo and "2¹⁶" in with_photo
    assert "2⁵²" in without
    assert "none could be tried" in verdict.thief({"attack_work": {}})[1][1]


def test_five_people_get_an_accept_rate_and_no_bits(five_eyes):
    assert five_eyes["attempts"] == 5 and five_eyes["accepted"] > 0
    assert five_eyes["bits"] is five_eyes["bits_interval"] is None
    assert ("Bits", "unknown", wording.too_few(five_eyes)) in wording.headline(five_eyes)
    text = page.render(five_eyes)
    assert "5 people are too few" in text
    assert not re.search(r"\b(nan|inf|None)\b", text)


def test_the_page_opens_with_the_verdict_and_ends_with_the_methods(five_eyes):
    first, second, *_, last = re.findall("<h2>(.*?)</h2>", page.render(five_eyes))
    assert first == verdict.fitness(five_eyes).grade.value
    assert "thief with a photo" in second
    assert last == "Methods compared"


def test_the_page_counts_what_was_skipped_and_only_the_terminal_names_it(five_eyes):
    found = five_eyes | {
        "device": "<b>npu",
        "model_file": "/home/ada/model.onnx",
        "mode": "streams",
        "skipped_people": {"Grace": "<too few>", "Alan": "<too few>"},
        "skipped_files": {"Grace/1.jpg": "too dark"},
    }
    text = page.render(found)
    for shown in ("<b>npu", "model.onnx", "as a stream", "2 (<too few>)", "1 (too dark)"):
        assert escape(shown) in text
    assert not re.search("Grace|Alan|/home|<b>", text)
    assert wording.skipped(found) == [
        "skipped Grace: <too few>",
        "skipped Alan: <too few>",
        "skipped Grace/1.jpg: too dark",
    ]


def test_groups_are_escaped_and_nobody_is_named(five_eyes):
    markup = "<img src=x onerror=alert(1)>"
    found = five_eyes | {"groups": {markup: {markup: five_eyes}}, "group_notes": ["Ada has no row"]}
    html = page.render(found)
    assert html.count(escape(markup)) == 2 and markup not in html and "Ada" not in html
    assert "Small groups show little" in html
    assert "By group" not in page.render(five_eyes)
