"""`calibrate` and `evaluate` as their users run them, on generated eyes."""

import json
import math
import re
import shutil
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from glancekey import BadBundle, BadInput, Bundle, Enroller, NoMatch, Verifier, eyes
from glancekey.basics.files import file_hash
from glancekey.cli import main
from glancekey.pipeline.extractor import Extractor
from glancekey.pipeline.modality.iris import Iris
from glancekey.runtime.graph import Graph, Node
from glancekey_export import curves
from glancekey_export.calibrate import calibration, shapes
from glancekey_export.data import extractor_folder, trained_on
from glancekey_export.evaluate.evaluation import evaluate
from glancekey_export.report import findings, overview, page

MARKUP = "<img src=x onerror=alert(1)>&'"
SIGNS = ["--subsets", "3000", "--subset-size", "48", "--zeta", "auto", "--signs", "own"]


def write_eyes(folder, identities, images):
    for identity in identities:
        (folder / str(identity)).mkdir(parents=True)
        for capture in range(images):
            path = folder / str(identity) / f"{capture}.png"
            cv2.imwrite(str(path), eyes.generate(identity, capture, degrees=0))
    return folder


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    return write_eyes(tmp_path_factory.mktemp("known"), range(80), 2)


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    """Twelve eyes: one whose probe is blank, and one that is listed under two names."""
    folder = write_eyes(tmp_path_factory.mktemp("unseen") / MARKUP, range(100, 111), 4)
    cv2.imwrite(str(folder / "100" / "3.png"), np.full((240, 320), 128, np.uint8))
    shutil.copytree(folder / "101", folder / MARKUP)
    return folder


@pytest.fixture(scope="module")
def bundle(known, tmp_path_factory):
    out = tmp_path_factory.mktemp("made") / "bundle"
    options = ["--modality", "iris", "--target-bits", "42", *SIGNS]
    assert main(["calibrate", str(known), "-o", str(out), *options]) == 0
    return out


@pytest.fixture(scope="module")
def short_curves():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(curves, "_RUNGS", [(8, 16), (8, 64), (8, 128)])
        patch.setattr(findings, "_SIZES", (32, 60, 150))
        patch.setattr("glancekey_export.estimate.strength.FEWEST_PEOPLE", 12)
        yield


@pytest.fixture(scope="module")
def report(bundle, unseen, short_curves, tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "eyes.html"
    options = ["--enroll", "3", "--probe", "1", "--impostors", "500", "--subsets", "1000"]
    assert main(["evaluate", str(unseen), "--bundle", str(bundle), "-o", str(out), *options]) == 0
    return out


@pytest.fixture(scope="module")
def found(report):
    return json.loads(report.with_suffix(".json").read_text())


@pytest.mark.parametrize("profile", ["default", "fiveeyes"])
def test_a_calibrated_profile_enrols_and_verifies(bundle, store, profile):
    loaded = Bundle.load(bundle, profile, "onnx-cpu")
    key = Enroller(loaded, store).enroll("ada", [eyes.generate(200, n) for n in range(3)], pin=None)
    again = Verifier(loaded, store).verify("ada", [eyes.generate(200, n) for n in (3, 4)])
    assert again.derive("disk", 16) == key.derive("disk", 16)
    with pytest.raises(NoMatch):
        Verifier(loaded, store).verify("ada", [eyes.generate(201, 0)])


def test_a_target_out_of_reach_is_refused():
    with pytest.raises(BadInput, match="30 degrees of freedom, too few for 128 bits"):
        shapes.choose({32: shapes.Quality(30, 0.9)}, 128)


def test_a_model_that_recognises_nobody_is_refused(tmp_path, capsys):
    for person in range(40):  # each folder holds two different eyes
        write_eyes(tmp_path / "mixed", [person], 1)
        cv2.imwrite(tmp_path / f"mixed/{person}/other.png", eyes.generate(100 + person, 0))
    options = ["--modality", "iris", "--target-bits", "24", "-o", str(tmp_path / "out")]
    assert main(["calibrate", str(tmp_path / "mixed"), *options]) == 2
    assert "of genuine attempts" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_evaluate_names_what_it_skips_and_what_ran(unseen, tmp_path, capsys):
    folder = shutil.copytree(unseen, tmp_path / "people")
    (folder / "nobody").mkdir()
    (folder / "102/notes.txt").touch()
    (folder / "103/3.png").unlink()
    shutil.copy(folder / "104/0.png", folder / "loose.png")
    options = ["--enroll", "3", "--probe", "1", "--impostors", "0", "--no-report", "--stream"]
    assert main(["evaluate", str(folder), "--bundle", "iris", *options]) == 0
    out, err = capsys.readouterr()
    skipped = ["nobody", "103", "102/notes.txt", "people/loose.png", "100/3.png"]
    assert sorted(re.findall("^skipped (.*?):", err, re.M)) == sorted(skipped)
    assert all(word in out for word in ("10 of 11", "onnx-cpu", "e80638c3b62e317d.onnx", "stream"))


def test_the_target_is_met_without_waste(bundle):
    assert Bundle.load(bundle).figures["predicted_accept_rate"] > 0.5
    assert 42 <= Bundle.load(bundle).figures["bits"] < 46


@pytest.fixture
def other_extractor(tmp_path):
    weights = {"w": np.random.default_rng(0).standard_normal((32 * 256, 200), np.float32)}
    nodes = [Node("Flatten", ["strip"], ["flat"]), Node("MatMul", ["flat", "w"], ["embedding"])]
    model = Graph("strip", ["batch", 1, 32, 256], nodes, weights, ["embedding"], {"": 17})
    shape = {"height": 32, "width": 256, "colour": "grey", "mean": 128.0, "scale": 40.0}
    extractor_folder.write(tmp_path / "other", model.serialise(), **shape)
    return tmp_path / "other"


def test_a_new_backbone_gets_every_profile(bundle, known, other_extractor, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    calibration.add_backbone(copy, other_extractor, known)
    first, second = Bundle.load(copy, "fiveeyes").schemes
    assert first.id == Bundle.load(bundle, "fiveeyes").schemes[0].id
    assert (second.dimensions, second.lockers, second.size) == (200, 3000, 48)


@pytest.mark.parametrize("figures", [{}, {"bits": 42}, {"target_bits": [], "lockers": 1}])
def test_a_new_backbone_needs_the_bundles_targets(figures, iris, known, other_extractor, tmp_path):
    copy = shutil.copytree(iris.folder, tmp_path / "bundle")
    first = iris.manifest.backbones[0]
    first = replace(first, figures=dict.fromkeys(first.schemes, figures) if figures else {})
    before = replace(iris.manifest, backbones=(first,)).write(copy)
    with pytest.raises(BadBundle, match="calibrated to"):
        calibration.add_backbone(copy, other_extractor, known)
    assert Bundle.load(copy).manifest == before


def test_calibrate_warns_of_images_that_the_extractor_was_trained_on(unseen, tmp_path, capsys):
    marks = [int(file_hash(path)[:16], 16) for path in (unseen / "105").iterdir()]
    trained_on.write(tmp_path, np.array(marks, np.uint64))
    main(["calibrate", str(unseen), "--extractor", str(tmp_path), "-o", str(tmp_path / "out")])
    assert "trained on 4 of these images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--target-bits", "0"], "from 24 to 128"),
        (["--target-bits", "nan"], "from 24 to 128"),
        (["--lockers", "0"], "lockers"),
        (["--zeta", "-1"], "zeta"),
        (["--target-bits", "129"], "the secret's size"),
        ([], "20 people"),
    ],
)
def test_calibrate_says_what_is_wrong_and_writes_nothing(unseen, tmp_path, capsys, options, advice):
    out = tmp_path / "bundle"
    assert main(["calibrate", str(unseen), "--modality", "iris", "-o", str(out), *options]) == 2
    assert advice in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ([], "nobody"),
        (["--probe", "0"], "1 to 64 images"),
        (["--impostors", "-1"], "negative"),
        (["-o", "missing/report.html"], "cannot write"),
        (["-o", "report.json"], ".html"),
        (["--calibration", "missing"], "not a folder"),
    ],
)
def test_evaluate_says_what_is_wrong(unseen, tmp_path, monkeypatch, capsys, options, advice):
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", str(unseen), "--bundle", "iris", *options]) == 2
    assert advice in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_refused_capture_is_a_failure(found):
    assert (found["attempts"], found["failures"]["probe refused"]) == (12, 1)
    assert 8 <= found["accepted"] <= 11
    assert found["counted"]["accept_rate"] == pytest.approx(found["accept_rate"], abs=0.1)


def test_false_accepts_are_found_and_named(found):
    assert found["impostor_searches"] == 12 * 11 - 11
    assert sorted(found["false_accept_pairs"]) == [["101", MARKUP], [MARKUP, "101"]]


def test_attackers_who_know_more_work_less(found):
    work = found["attack_work"]
    assert work["photo"]["median"] + 10 < work["mean"]["median"] <= found["nominal_bits"]
    assert work["collection"]["lowest"] < 10 < work["collection"]["median"]  # the eye listed twice


def test_the_curves_rise_with_effort_and_leave_out_unsafe_searches(found):
    counted = found["counted"]
    safe = math.log2(counted["guided_budget"]) + 16
    assert counted["methods"].keys() == {"uniform", "zeta", "symbols"}
    for method in counted["methods"].values():
        plain, guided = dict(method["plain"]["points"]), dict(method["guided"]["points"])
        assert min(plain) < safe
        assert list(guided) == [bits for bits in plain if bits >= safe]
    rates = [rate for _, rate in counted["budget"]]
    assert rates == sorted(rates)
    assert rates[-1] == 11 / 12
    assert counted["frames"][-1] == {"enroll": 3, "probe": 1, "accept_rate": counted["accept_rate"]}


def test_the_page_is_self_contained_and_names_stay_text(report):
    tags = Counter()

    class Tags(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags[tag] += 1
            assert not {"src", "href", "onerror"} & dict(attrs).keys()

    text = report.read_text()
    Tags().feed(text)
    assert (tags["svg"], tags["script"], tags["img"], tags["link"]) == (6, 0, 0, 0)
    assert "&lt;img src=x" in text
    assert not re.search(r"\b(nan|inf|None)\b", text)
    for svg in re.findall("<svg.*?</svg>", text, re.DOTALL):
        ElementTree.fromstring(svg)


def test_the_overview_draws_both_methods_of_each_evaluation(found):
    picture = ElementTree.fromstring(overview.overview([found, found]))
    assert len(picture.findall(".//{*}polyline")) == 4


def test_sign_bits_are_rated_by_their_weakest_subset(bundle, known, unseen, short_curves):
    loaded = Bundle.load(bundle, "fiveeyes", "onnx-cpu")
    found = findings.gather(
        loaded, unseen, enroll=3, probe=1, impostors=0, calibration=known, subsets=200
    )
    entropy = found["subset_entropy"]["profile"]
    assert sum(entropy["counts"]) == 3000
    assert found["bits"] == pytest.approx(entropy["lowest"], rel=1e-4)
    assert found["counted"]["accept_rate"] == pytest.approx(found["accept_rate"], abs=0.1)
    assert "80 other people" in page.render(found)


def test_nothing_is_read_or_embedded_again_for_more_searches(bundle, unseen, monkeypatch):
    calls = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.update([name]) or original(*given))

    count(Extractor, "__call__")
    count(Iris, "crop")
    totals = []
    for impostors in (60, 120):
        calls.clear()
        evaluate(Bundle.load(bundle), unseen, enroll=3, probe=1, impostors=impostors)
        totals.append(dict(calls))
    assert totals[0] == totals[1]
    assert totals[0]["crop"] <= 48
