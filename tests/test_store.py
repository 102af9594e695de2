import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, suppress
from unittest import mock

import numpy as np
import pytest

import damage
import stand_in
from glancekey import (
    AlreadyEnrolled,
    DamagedRecord,
    NoMatch,
    SecretsRemain,
    Store,
    StoreError,
    UnknownUser,
)
from glancekey.basics import files
from glancekey.store import Transaction, tallies
from stand_in import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "store", stand_in.Bundle(lockers=2000))


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def on_disk(site):
    return b"".join(path.read_bytes() for path in site.folder.iterdir())


def pieces(data):
    return [data[start : start + 16] for start in range(0, len(data) - 16, 64)]


def test_files_are_private_from_the_start(tmp_path, no_umask):
    site = Site(tmp_path / "a" / "store", stand_in.Bundle())
    with mock.patch("os.chmod", side_effect=AssertionError("made private only afterwards")):
        site.enrol("ada")
    with site.store.transaction(write=True) as transaction:
        transaction.remove("ada")
        modes = {path.name: mode(path) for path in (tmp_path / "a", *tmp_path.glob("a/**/*"))}
    names = "glancekey.db", "glancekey.db-journal", "glancekey.db-failures"
    assert modes == {"a": 0o700, "store": 0o700} | dict.fromkeys(names, 0o600)


def test_a_partial_file_is_private_and_does_not_outlive_an_error(tmp_path, no_umask):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyError), files.replacing(tmp_path / "file") as file:
        file.write(b"new")
        assert [mode(path) for path in tmp_path.glob(".file*")] == [0o600]
        raise KeyError
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_store_restored_with_loose_modes_is_made_private(site):
    site.enrol("ada")
    site.folder.chmod(0o777)
    site.database.chmod(0o644)
    Store(site.folder)
    assert (mode(site.folder), mode(site.database)) == (0o700, 0o600)


def test_a_shared_folder_is_refused_and_left_alone(tmp_path):
    (tmp_path / "someone else's").touch()
    tmp_path.chmod(0o777)
    with pytest.raises(StoreError, match="anyone can write"):
        Store(tmp_path)
    assert mode(tmp_path) == 0o777


def test_a_file_is_not_a_folder(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path / "file", tmp_path / "file" / "store"):
        with pytest.raises(StoreError):
            Store(path)


def test_the_failure_counts_do_not_follow_a_link(site, tmp_path):
    site.enrol("ada")
    (site.folder / tallies.FILE_NAME).unlink()
    (site.folder / tallies.FILE_NAME).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(StoreError):
        site.verify("ada")
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can use another user's store")
@pytest.mark.parametrize("pin", [stand_in.PIN, "wrong", None])
def test_root_does_not_take_the_failure_counts_from_the_owner(site, pin):
    site.enrol("ada")
    (site.folder / tallies.FILE_NAME).unlink()
    os.chown(site.database, 1234, 1234)
    with suppress(NoMatch):
        site.verify("ada", pin)
    assert (site.folder / tallies.FILE_NAME).stat().st_uid == 1234


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("PRAGMA user_version = 3", StoreError, "upgrade"),
        ("PRAGMA application_id = 7", StoreError, "not a glancekey store"),
        ("DROP TABLE instances", DamagedRecord, "damaged"),
        ("CREATE TRIGGER t AFTER DELETE ON records BEGIN SELECT 1; END", DamagedRecord, "damaged"),
    ],
)
def test_a_database_that_is_not_ours_is_left_alone(site, statement, error, words):
    site.enrol("ada")
    damage.execute(site, statement)
    before = on_disk(site)
    with pytest.raises(error, match=words):
        Store(site.folder)
    assert on_disk(site) == before


@pytest.mark.parametrize("statement", ["VACUUM", "ANALYZE", "PRAGMA journal_mode = WAL"])
def test_housekeeping_with_sqlite_does_no_harm(site, statement):
    key = site.enrol("ada")
    damage.execute(site, statement)
    again = Site(site.folder, site.bundle)
    assert again.verify("ada") == key
    assert again.rotate("ada", key) == again.verify("ada")


def test_the_database_alone_is_a_backup(site, tmp_path):
    key = site.enrol("ada")
    restored = Site(tmp_path / "odd ?#%20 é", site.bundle)
    restored.folder.mkdir()
    restored.database.write_bytes(site.database.read_bytes())
    assert restored.verify("ada") == key


@pytest.mark.parametrize("ending", ["revoke", "rotate", "change PIN"])
def test_an_old_record_leaves_every_file(site, ending, monkeypatch):
    connect = sqlite3.connect

    def as_upstream_builds_it(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA secure_delete = OFF")  # Debian turns it on for everyone
        return db

    monkeypatch.setattr(sqlite3, "connect", as_upstream_builds_it)
    site.enrol("bob")
    key = site.enrol("ada")
    site.enroller.add_look("ada", stand_in.images("ada in glasses"), key=key, pin=stand_in.PIN)
    site.vault.seal("ada", "disk", os.urandom(20_000), key=key)
    site.enrol("cy")
    with closing(connect(site.database)) as db:
        (sealed,) = db.execute("SELECT data FROM secrets").fetchone()
    old = pieces(damage.stored(site, "ada")[80:])
    old += [] if ending == "change PIN" else pieces(sealed)
    before = on_disk(site)
    assert sum(piece in before for piece in old) > 0.95 * len(old)
    if ending == "revoke":
        site.store.revoke("ada", discard_secrets=True)
    elif ending == "rotate":
        site.rotate("ada", key)
    else:
        site.change_pin("ada", key, "558103", drop_looks=True)
    after = on_disk(site)
    assert not any(piece in after for piece in old)


def test_nothing_secret_is_stored(site):
    key = site.enrol("ada")
    site.vault.seal("ada", "disk", b"a sealed secret", key=key)
    code = site.enroller.new_recovery_code("ada", key)
    site.verify("ada")
    typed = stand_in.PIN, code, code.replace("-", "")
    held = key._secret, key._proof, b"a sealed secret", stand_in.images("ada")[0][0].tobytes()
    assert not any(secret in on_disk(site) for secret in (*map(str.encode, typed), *held))


def test_two_enrolments_of_one_reading_share_nothing(site):
    site.enrol("ada", None)
    site.enroller.enroll("eve", stand_in.images("ada"), pin=None)
    ada, eve = (np.frombuffer(damage.stored(site, user)[200:], np.uint8) for user in ("ada", "eve"))
    assert abs(np.unpackbits(ada ^ eve).mean() - 0.5) < 0.01


def test_a_login_does_not_write_to_the_database(site):
    site.enrol("ada")
    before = site.database.read_bytes()
    with pytest.raises(NoMatch):
        site.verify("ada", "wrong")
    site.verify("ada")
    assert site.database.read_bytes() == before


def test_a_login_does_the_same_work_among_many_users(tmp_path, monkeypatch):
    site, steps = Site(tmp_path, stand_in.Bundle()), []
    start = Transaction.__init__

    def counting(self, db, folder):
        db.set_progress_handler(lambda: steps.append(1), 1)
        start(self, db, folder)

    def work():
        steps.clear()
        site.verify("ada")
        return len(steps)

    site.enrol("ada")
    monkeypatch.setattr(Transaction, "__init__", counting)
    alone = work()
    with site.store.transaction(write=True) as transaction:
        for user in map(str, range(1000)):
            transaction.db.execute("INSERT INTO records VALUES (NULL, ?, x'00')", (user,))
            transaction.db.execute("INSERT INTO secrets VALUES (?, 'disk', x'00')", (user,))
    assert work() == alone > 0


def test_an_instance_is_never_given_twice(site):
    site.rotate("ada", site.enrol("ada"))
    site.store.revoke("ada")
    assert site.store.users() == []
    with pytest.raises(UnknownUser):
        site.store.revoke("ada")
    site.enrol("ada")
    assert site.store.enrolment("ada").instance == 2


def test_revoking_does_not_lose_secrets_by_accident(site):
    key = site.enrol("ada")
    site.vault.seal("ada", "disk", b"x", key=key)
    with pytest.raises(SecretsRemain, match="disk"):
        site.store.revoke("ada")
    assert site.vault.unseal("ada", "disk", key=site.verify("ada")) == b"x"


def test_secrets_whose_record_is_lost_are_not_buried_by_a_new_enrolment(site):
    site.vault.seal("ada", "disk", b"x", key=site.enrol("ada"))
    damage.execute(site, "DELETE FROM records")
    with pytest.raises(DamagedRecord):
        site.verify("ada")
    with pytest.raises(AlreadyEnrolled):
        site.enrol("ada")
    assert [(entry.damaged, entry.secrets) for entry in site.store.users()] == [(True, ("disk",))]


def test_an_enrolment_outlives_its_bundles_scheme(site):
    key = site.enrol("ada")
    upgraded = Site(site.folder, stand_in.Bundle(lockers=50))
    assert upgraded.verify("ada") == key
    damage.execute(site, "UPDATE schemes SET data = zeroblob(length(data))")
    with pytest.raises(DamagedRecord, match="scheme"):
        upgraded.verify("ada")
    site.enrol("bob")  # with the same scheme, which mends the copy
    assert upgraded.verify("ada") == key


@pytest.mark.parametrize(
    "user", ["'; DROP TABLE records; --", "../x", "%", "007", "名前", "n" * 255]
)
def test_a_name_is_only_text(site, user):
    site.enrol("7")
    assert site.enrol(user) == site.verify(user)
    site.store.revoke(user)
    assert [entry.user for entry in site.store.users()] == ["7"]


def test_the_store_imports_nothing_heavy():
    code = "import sys, glancekey.vault; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "cv2", "onnxruntime", "glancekey._native"} & set(loaded)
