"""Exports of the built-in face bundle, made once however many tests use them."""

import shutil
from dataclasses import replace

import pytest

from glancekey import Bundle, Enroller, NoMatch, Verifier
from glancekey.runtime import devices


def people_folder(folder, photos, people):
    for person in people:
        shutil.copytree(
            photos(person)[0].parent, folder / str(person), copy_function=shutil.copyfile
        )
        (folder / str(person)).chmod(0o700)
    return folder


@pytest.fixture(scope="session")
def exported(face, photos, tmp_path_factory):
    """exported(device, precision) is the new bundle's folder and the gate's report.

    To be quick, the gate sees the default profile only, five people and 20 attempts.
    """

    from glancekey_export.convert import exporter

    made = {}

    def make(name, precision=None):
        device = devices.profile(name)
        device = replace(device, precision=precision or device.precision)
        if (key := (name, device.precision)) not in made:
            root = tmp_path_factory.mktemp(name)
            source = shutil.copytree(face.folder, root / "source")
            (backbone,) = face.manifest.backbones
            backbone = replace(backbone, schemes={"default": backbone.schemes["default"]})
            replace(face.manifest, backbones=(backbone,)).write(source)
            images = people_folder(root / "people", photos, range(31, 36))
            (report,) = exporter.export(source, device, images, root / "out", limit=20)
            made[key] = root / "out", report
        return made[key]

    return make


def assert_keys_survive(reference, folder, device, store, photos):
    """A key enrolled on the reference opens on `device`, to its owner only."""
    key = Enroller(reference, store).enroll("ada", photos(1)[:5], pin=None)
    verifier = Verifier(Bundle.load(folder, device=device), store)
    assert verifier.verify("ada", photos(1)[5:8]).derive("disk") == key.derive("disk")
    with pytest.raises(NoMatch):
        verifier.verify("ada", photos(2)[:1])
