"""Moving a record to a stronger scheme with the same key, and never to a weaker one."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

import guards
import stand_in
from glancekey import (
    BadBundle,
    BadCapture,
    BadInput,
    Enroller,
    GuardForgot,
    GuardUnavailable,
    NoMatch,
    Store,
    Verifier,
    WrongKey,
    cli,
    profiles,
)
from stand_in import PIN, Site, cheap_pins, images
from test_golden import DEVICE_SECRET, EXPECTED, GOLDEN, is_key_of, secrets
from test_golden import images as golden_images

OTHER_PIN = "558103"


def scheme(alphabet, profile="default", **more):
    base = stand_in.scheme(profile=profile)
    return replace(base, codebook=base.codebook[: alphabet // 2], **more)


OLD, OLD_STRONG = scheme(32), scheme(128, "strong")
NEW, NEW_STRONG = scheme(64), scheme(256, "strong")


class Bundle(stand_in.Bundle):
    def __init__(self, *schemes, others=()):
        self.schemes, self._others = schemes, others

    def scheme(self, extractor, profile):
        found = (s for s in self._others if (s.extractor, s.profile) == (extractor, profile))
        return next(found, None)


def enrolled(folder, old, **factors):
    """A site with today's bundle, where Ada enrolled under `old`, and her key."""
    Site(folder, Bundle(old), **factors).enrol("ada")
    site = Site(folder, Bundle(NEW, others=[NEW_STRONG]), **factors)
    return site, site.verify("ada")


def upgrade(site, key, person="ada", pin=PIN, **options):
    with cheap_pins():
        return site.enroller.upgrade("ada", images(person), key=key, pin=pin, **options)


def scheme_id(site):
    with site.store.transaction() as transaction:
        return transaction.scheme(transaction.head("ada")).id


@pytest.mark.parametrize(
    ("one", "other", "weaker"),
    [
        (OLD, NEW, True),
        (NEW, OLD, False),
        (NEW, NEW, False),
        (OLD_STRONG, NEW, False),
        (scheme(250), scheme(256), False),
        (scheme(32, extractor="another"), NEW, False),
        (scheme(32, modality="squares/2"), NEW, False),
        (scheme(32, preprocessing="another"), NEW, False),
        (OLD, scheme(256, bases=0), False),
    ],
)
def test_which_scheme_is_weaker(one, other, weaker):
    assert profiles.is_weaker(one, other) == weaker


def test_an_upgrade_changes_only_the_scheme(tmp_path):
    site, key = enrolled(tmp_path, OLD, device_secret=DEVICE_SECRET)
    code = site.enroller.new_recovery_code("ada", key)
    site.vault.seal("ada", "disk", b"precious", key=key)
    before = site.store.enrolment("ada")
    assert site.enroller.can_upgrade("ada") and upgrade(site, key)
    assert scheme_id(site) == NEW.id and site.store.enrolment("ada") == before
    assert site.verify("ada") == site.verifier.recover("ada", code) == key
    assert site.vault.unseal("ada", "disk", key=key) == b"precious"
    with pytest.raises(NoMatch):
        site.verify("ada", OTHER_PIN)


@pytest.mark.parametrize("old", [NEW, OLD_STRONG])
def test_with_nothing_to_do_no_image_is_read(tmp_path, old):
    site, key = enrolled(tmp_path, old)
    before, stream = site.database.read_bytes(), iter(images("ada"))
    assert site.enroller.upgrade("ada", stream, key=key, pin=PIN) is False
    assert len(list(stream)) == 2 and site.database.read_bytes() == before


def test_a_refused_upgrade_changes_nothing(tmp_path):
    site, key = enrolled(tmp_path, OLD)
    recovered = site.verifier.recover("ada", site.enroller.new_recovery_code("ada", key))
    bobs, before = site.enrol("bob"), site.database.read_bytes()
    foreign = replace(site, bundle=Bundle(scheme(256, extractor="another")))
    for error, attempt in [
        (BadCapture, lambda: upgrade(site, key, "bob")),
        (WrongKey, lambda: upgrade(site, key, pin=OTHER_PIN)),
        (WrongKey, lambda: upgrade(site, key, pin=None)),
        (WrongKey, lambda: upgrade(site, bobs)),
        (WrongKey, lambda: upgrade(site, recovered)),
        (WrongKey, lambda: upgrade(replace(site, device_secret=DEVICE_SECRET), key)),
        (BadBundle, lambda: upgrade(foreign, key)),
    ]:
        with pytest.raises(error):
            attempt()
    assert site.database.read_bytes() == before


def test_extra_looks_end_only_with_consent(tmp_path):
    site, key = enrolled(tmp_path, OLD)
    site.enroller.add_look("ada", images("ada in glasses"), key=key, pin=PIN)
    assert scheme_id(site) == OLD.id
    with pytest.raises(BadInput, match="drop_looks"):
        upgrade(site, key)
    assert upgrade(site, key, drop_looks=True) and site.store.enrolment("ada").looks == 1
    site.enroller.add_look("ada", images("ada in glasses"), key=key, pin=PIN)
    assert site.verify("ada", person="ada in glasses") == key


@pytest.mark.parametrize("kind", guards.KINDS)
def test_a_guard_is_kept_and_ends_the_weaker_copy_but_is_never_added(tmp_path, kind):
    with guards.KINDS[kind](tmp_path / "guard") as rig:
        site, key = enrolled(tmp_path / "guarded", OLD, guard=rig.guard())
        thief = site.copy(tmp_path / "copy", rig.guard())
        with pytest.raises(GuardUnavailable):
            upgrade(replace(site, guard=None), key)
        assert upgrade(site, key) and site.verify("ada") == key and rig.latches() == 1
        with pytest.raises(GuardForgot):
            thief.verify("ada")
        site, key = enrolled(tmp_path / "unguarded", OLD)
        assert upgrade(replace(site, guard=rig.guard()), key) and site.verify("ada") == key


@pytest.mark.parametrize(("old", "new"), [(OLD, NEW), (OLD_STRONG, OLD_STRONG)])
def test_relocking_ends_on_the_stronger_scheme(tmp_path, old, new):
    site, key = enrolled(tmp_path / "pin", old)
    site.change_pin("ada", key, OTHER_PIN)
    assert scheme_id(site) == new.id and site.verify("ada", OTHER_PIN) == key
    site, key = enrolled(tmp_path / "guard", old)
    site.change_guard("ada", key, None)
    assert scheme_id(site) == new.id and site.verify("ada") == key


FIRST, SECOND = NEW, scheme(32, extractor="second")
SECOND_STRONG = scheme(64, "strong", extractor="second")


@pytest.mark.parametrize(
    ("old", "bundle", "new"),
    [
        (OLD, Bundle(NEW), NEW),
        (OLD_STRONG, Bundle(NEW, others=[NEW_STRONG]), NEW_STRONG),
        (OLD_STRONG, Bundle(NEW), OLD_STRONG),
        (NEW, Bundle(OLD, others=[OLD]), NEW),
        (NEW, Bundle(FIRST, SECOND), SECOND),
        (OLD_STRONG, Bundle(FIRST, SECOND, others=[NEW_STRONG, SECOND_STRONG]), SECOND_STRONG),
    ],
)
def test_a_rotation_never_steps_down(tmp_path, old, bundle, new):
    site, key = enrolled(tmp_path, old)
    site = replace(site, bundle=bundle)
    assert site.rotate("ada", key) == site.verify("ada") and scheme_id(site) == new.id


def test_a_rotation_steps_down_when_allowed(tmp_path):
    site, key = enrolled(tmp_path, OLD_STRONG)
    site.enroller.rotate("ada", images("ada"), key=key, pin=None, allow_weaker=True)
    assert scheme_id(site) == NEW.id


@pytest.fixture
def golden(tmp_path):
    shutil.copy(GOLDEN / "glancekey.db", tmp_path)
    return Store(tmp_path)


@pytest.fixture
def run(golden, capsys):
    def run(*words, status=0):
        assert cli.main([*map(str, words), "--store", str(golden.folder)]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in words else out + err

    return run


def weaker(run, *options):
    return {entry["user"]: entry["weaker"] for entry in run("users", "--json", *options)}


def test_a_record_of_the_first_release_is_upgraded(iris, golden):
    pin, eye = EXPECTED["pin"], golden_images("ada-left")
    verifier = Verifier(iris, golden, device_secret=DEVICE_SECRET)
    enroller = Enroller(iris, golden, device_secret=DEVICE_SECRET)
    key = verifier.verify("ada", eye, pin=pin)
    assert enroller.upgrade("ada", eye * 2, key=key, pin=pin, drop_looks=True)
    key = verifier.verify("ada", eye, pin=pin)
    assert is_key_of("ada", key) and secrets(golden, key) == EXPECTED["secrets"]
    assert verifier.recover("ada", EXPECTED["recovery_code"]) == key
    assert not enroller.can_upgrade("ada")


def test_the_command_upgrades_whom_users_calls_weaker(run):
    eye = golden_images("bob") * 2
    assert weaker(run, "--bundle", "iris") == {"ada": True, "bob": True, "zoë": None}
    assert "weaker than the default" in run("users").splitlines()[1]
    assert "--drop-looks" in run("upgrade", "ada", *eye, status=2)
    assert "made with" in run("upgrade", "zoë", *eye, "--bundle", "iris", status=2)
    assert "no match" in run("upgrade", "bob", *golden_images("ada-left") * 2, status=1)
    assert run("upgrade", "bob", *eye, "--json")["upgraded"] is True
    assert run("verify", "bob", *eye, "--derive", "disk").strip() == EXPECTED["disk_keys"]["bob"]
    assert weaker(run)["bob"] is False and "weaker" not in run("users").splitlines()[1]
    assert "nothing to do" in run("upgrade", "bob")
    assert run("upgrade", "bob", "--json")["upgraded"] is False


def test_users_lists_everyone_with_no_bundle_or_scheme(run, golden, tmp_path):
    unknown = dict.fromkeys(["ada", "bob", "zoë"])
    assert weaker(run, "--bundle", tmp_path / "gone") == unknown
    assert run("users", "--bundle", tmp_path / "gone").count("is not a bundle") == 1
    with closing(sqlite3.connect(golden.folder / "glancekey.db")) as db, db:
        db.execute("UPDATE schemes SET data = substr(data, 1, 500)")
    assert weaker(run) == unknown


def test_users_judges_with_no_model_and_nothing_heavy(golden):
    script = f"""
import sys
from glancekey.cli import main
assert main(["users", "--store", {str(golden.folder)!r}]) == 0
assert not {{"numpy", "cv2", "onnxruntime"}} & set(sys.modules)
"""
    environment = {"PYTHONPATH": ":".join(sys.path), "PYTHONUTF8": "1"}
    assert b"weaker" in subprocess.check_output([sys.executable, "-c", script], env=environment)
