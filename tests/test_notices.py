"""Licences and notices follow a model's weights."""

from dataclasses import replace

import pytest

from glancekey.basics.files import file_hash
from glancekey.runtime.models import PUBLISHED
from glancekey_export.data import notices


def folder_of(path, files):
    path.mkdir()
    for name, text in files.items():
        (path / name).write_text(text)
    return path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def out(tmp_path):
    return folder_of(tmp_path / "out", {})


@pytest.mark.parametrize(
    ("beside", "carried"),
    [
        (["LICENSE", "license.py", "README.md"], {"LICENSE": "LICENSE"}),
        (["net.LICENSE", "other.LICENSE", "LICENSE"], {"LICENSE": "net.LICENSE"}),
        (["net.onnx.license"], {"license": "net.onnx.license"}),
        (["LICENCE-MIT.md", "COPYING"], {name: name for name in ("LICENCE-MIT.md", "COPYING")}),
    ],
)
def test_the_licence_beside_a_model_goes_with_it(beside, carried, out, tmp_path):
    source = folder_of(tmp_path / "source", {name: name for name in [*beside, "net.onnx"]})
    notices.pass_on([source / "net.onnx"], out, "It was changed.")
    assert contents(out) == carried | {notices.NOTICE: "It was changed.\n"}


def test_a_model_with_no_licence_gets_no_notice(out, tmp_path):
    source = folder_of(tmp_path / "source", {"net.onnx": "", "other.LICENSE": "MIT"})
    notices.pass_on([source, source / "net.onnx"], out, "It was changed.")
    assert contents(out) == {}


def test_a_pool_keeps_every_members_papers_once_and_passes_them_on(out, tmp_path):
    first = folder_of(tmp_path / "a", {"LICENSE": "MIT", "NOTICE": "Both.\n\nFirst.\n"})
    second = folder_of(tmp_path / "b", {"LICENSE": "BSD", "NOTICE.txt": "Both.\n\nSecond."})
    for _ in range(2):
        notices.pass_on([first, second, "sface"], out)
    held = contents(out)
    assert held[notices.NOTICE].startswith("Both.\n\nFirst.\n\nSecond.\n\nThis folder holds")
    assert len(held) == 4 and {"MIT", "BSD"} < set(held.values())
    notices.pass_on([out], later := folder_of(tmp_path / "later", {}))
    assert contents(later) == held


def test_a_published_file_is_known_under_any_name(out, tmp_path, monkeypatch):
    file = folder_of(tmp_path / "source", {"start": "weights", "LICENSE": "unrelated"}) / "start"
    published = replace(PUBLISHED["resnet18"], size=7, sha256=file_hash(file))
    monkeypatch.setitem(PUBLISHED, "resnet18", published)
    notices.pass_on([file], out)
    assert contents(out).keys() == {notices.APACHE, notices.NOTICE}
    assert "timm/resnet18.a1_in1k" in contents(out)[notices.NOTICE]
