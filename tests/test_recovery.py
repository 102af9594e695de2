import re
import subprocess
import sys

import pytest

import damage
import stand_in
from glancekey import BadInput, DamagedRecord, LockedOut, NoMatch, WrongKey
from glancekey.formats import recovery
from stand_in import PIN


@pytest.fixture
def victim(tmp_path):
    return damage.Victim(tmp_path)


def test_codes_are_random_and_easy_to_read():
    codes = {recovery.new_code() for _ in range(100)}
    assert len(codes) == 100
    assert all(re.fullmatch(r"([0-9A-HJKMNP-TV-Z]{4}-){7}", f"{code}-") for code in codes)


def test_a_code_needs_no_other_factor(victim):
    bare = stand_in.Site(victim.site.folder, victim.site.bundle)
    assert bare.verifier.recover("ada", victim.code) == victim.key


@pytest.mark.parametrize("code", ["", "AAAA-" * 7, "A" * 10**6, "\ud800" * 28, None])
def test_a_mistyped_code_is_told_from_a_wrong_one(victim, code):
    with pytest.raises(BadInput):
        victim.site.verifier.recover("ada", code)
    with pytest.raises(NoMatch):
        victim.site.verifier.recover("eve", victim.code)


def test_a_code_ends_with_a_newer_code_or_a_rotation(victim):
    site = victim.site
    newer = site.enroller.new_recovery_code("ada", victim.key)
    with pytest.raises(NoMatch):
        victim.recover()
    assert site.verifier.recover("ada", newer) == victim.key
    site.rotate("ada", victim.key)
    with pytest.raises(NoMatch):
        site.verifier.recover("ada", newer)
    with pytest.raises(WrongKey):
        site.enroller.new_recovery_code("ada", victim.key)


def test_a_device_secret_refuses_a_record_that_was_planted_without_one(victim):
    bare = stand_in.Site(victim.site.folder, victim.site.bundle)
    code = bare.enroller.new_recovery_code("mal", bare.enrol("mal"))
    with pytest.raises(NoMatch, match="has no device secret"):
        victim.site.verifier.recover("mal", code)


def test_a_code_opens_a_store_on_read_only_media(victim):
    folder = victim.site.folder
    victim.site.database.chmod(0o644)
    script = f"""
import glancekey
key = glancekey.Verifier(None, store := glancekey.Store({str(folder)!r})).recover("ada", input())
print(glancekey.Vault(store).unseal("ada", "disk", key=key).hex())"""
    namespace = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("needs a private mount namespace")
    mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    command = [*namespace, "sh", "-c", mount, folder, sys.executable, "-c", script]
    output = subprocess.check_output(command, input=victim.code, text=True)
    assert bytes.fromhex(output) == damage.SECRET


def test_a_code_ends_a_lockout(victim):
    for error in (*[NoMatch] * 5, LockedOut):
        with pytest.raises(error):
            victim.site.verify("ada", "wrong")
    assert victim.recover() == victim.site.verify("ada")


def test_a_forgotten_pin_and_a_lost_device_secret_are_replaced(victim):
    site = stand_in.Site(victim.site.folder, victim.site.bundle, device_secret=b"a new TPM" * 2)
    key = site.verifier.recover("ada", victim.code)
    with pytest.raises(WrongKey):
        site.enroller.add_look("ada", victim.images, key=key, pin=PIN)
    site.change_pin("ada", key, "558103", drop_looks=True)
    assert site.verify("ada", "558103") == victim.recover() == victim.key
    with pytest.raises(NoMatch):
        victim.verify()


def test_a_code_opens_and_repairs_a_record_whose_lockers_are_lost(victim):
    site = victim.site
    damage.overwrite(site, "ada", victim.record[: victim.head_bytes + 5])
    with pytest.raises(DamagedRecord, match="recovery code"):
        victim.verify()
    entry = site.store.enrolment("ada")
    assert entry.damaged and entry.has_recovery_code
    key = victim.recover()
    assert site.vault.unseal("ada", "disk", key=key) == damage.SECRET
    site.change_pin("ada", key, PIN, drop_looks=True)
    assert victim.verify() == victim.key
