"""The manual's code runs, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from videos import frames_of, write_video

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"])


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def shell(line, folder, typed="", **variables):
    """With no terminal of its own, a program reads what is typed from standard input."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options = {"env": os.environ | {"PATH": path} | variables, "start_new_session": True}
    done = subprocess.run(
        line, shell=True, cwd=folder, input=typed, capture_output=True, text=True, **options
    )
    return done.stdout if done.returncode == 0 else pytest.fail(f"{line}: {done.stderr}")


def test_the_tutorial_from_start_to_end(photos, tmp_path):
    (tmp_path / "diary.py").write_text("\n\n".join(blocks("docs/tutorial.md", "python")))
    parts = {"first": photos(3)[:5], "later": photos(3)[5:]}
    first, later = (write_video(tmp_path / f"{n}.avi", frames_of(p)) for n, p in parts.items())
    pin, codes, notes = "206714", [], []
    for line in blocks("docs/tutorial.md", "sh")[-1].splitlines():
        typed = f"{codes[0]}\n{(pin := '558103')}\n" if " recover" in line else f"{pin}\n"
        said = shell(line, tmp_path, typed, CAMERA=str(later if codes else first))
        codes += re.findall(r"code: (\S+)", said)
        notes += [said] if " read" in line else []
    assert notes == ["the cake is in the shed\n"] * 2
    assert len(set(codes)) == 2


def test_the_readme_example_runs_twice(photos, tmp_path):
    (tmp_path / "me").mkdir()
    for photo in photos(3)[:8]:
        shutil.copyfile(photo, tmp_path / "me" / photo.name)
    (tmp_path / "example.py").write_text(blocks("README.md", "python")[0])
    first, second = (shell("python example.py", tmp_path) for _ in range(2))
    assert first == second != ""


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub("```.*?```", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [
        p.name for p in ROOT.glob("docs/**/*.md") if str(p.relative_to(ROOT)) not in readme
    ] == []
