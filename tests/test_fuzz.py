"""A short seeded run of each fuzz target; bench/fuzzers.py runs them at length."""

import shutil
from importlib.util import find_spec

import pytest

from fuzz import campaign


@pytest.mark.parametrize("target", campaign.TARGETS)
def test_no_finding(target, tmp_path):
    if not (shutil.which("clang") and (target in campaign.IN_C or find_spec("atheris"))):
        pytest.skip("needs clang with libFuzzer, and atheris")
    runs = 1500 if target == "search" else 10_000
    outcome = campaign.run(target, tmp_path, "-seed=1", f"-runs={runs}")
    assert outcome.clean and outcome.executions >= runs, outcome.log
