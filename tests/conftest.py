import os
import signal
from pathlib import Path
from unittest import mock

import pytest

import login_rig
from glancekey import Bundle, Store
from glancekey.pipeline import lockers

pytest_plugins = ["exports"]

SHARED = Path(os.environ.get("GLANCEKEY_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()


def pytest_runtest_setup(item):
    if item.get_closest_marker("pam") and (reason := login_rig.missing()):
        pytest.skip(reason)


def pytest_configure():
    """A background job ignores Ctrl-C, and so would every program that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_terminal_summary(terminalreporter, config):
    """Lists the skipped tests for .ci/test, which may start pytest more than once."""
    if (name := os.environ.get("GLANCEKEY_SKIPPED")) and not hasattr(config, "workerinput"):
        with Path(name).open("a") as file:
            for report in terminalreporter.stats.get("skipped", []):
                reason = report.longrepr[2].removeprefix("Skipped: ")
                print(f"in {report.fspath}: {reason}", file=file)


@pytest.fixture(scope="session")
def shared():
    """The folder of real images and test models, which is not part of the project."""
    if not (SHARED / "data").is_dir():
        assert not os.environ.get("CI"), f"CI must have the test data in {SHARED}"
        pytest.skip(f"no test data in {SHARED}; set GLANCEKEY_TEST_DATA")
    os.environ["GLANCEKEY_MODELS"] = str(SHARED / "models")
    return SHARED


@pytest.fixture(scope="session")
def face(shared):
    return Bundle.load("face", device="onnx-cpu")


@pytest.fixture(scope="session")
def iris():
    return Bundle.load("iris", device="onnx-cpu")


@pytest.fixture(scope="session")
def photos(shared):
    """photos(n) is the ten photos of person n of the ORL database; photos("name") is from LFW."""

    def of(person):
        name = f"s{person:02}" if isinstance(person, int) else person
        found = sorted((shared / "data").glob(f"face-*/*/{name}/*"))
        assert found, f"no photos of {person}"
        return found

    return of


@pytest.fixture(scope="session", autouse=True)
def quick_calibrations():
    """Gates and large codebooks, fitted as usual, would take most of a calibration's time."""
    with (
        mock.patch("glancekey_export.calibrate.gate._EACH", 9),
        mock.patch.multiple("glancekey_export.estimate.codebook", _STEPS=40, _MOST_SAMPLES=500_000),
    ):
        yield


@pytest.fixture(autouse=True)
def short_refusals(request, monkeypatch):
    """A refusal's whole budget takes a second or two, and most tests only need it to happen."""
    if not request.node.get_closest_marker("whole_budget"):
        opening = lockers.Opener.open

        def open_briefly(opener, readings, share=1):
            budget = opener._instance.scheme.budget
            return opening(opener, readings, min(share, (1 << 21) / max(budget, 1)))

        monkeypatch.setattr(lockers.Opener, "open", open_briefly)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")
