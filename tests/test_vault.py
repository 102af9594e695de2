import pytest

import damage
import stand_in
from glancekey import BadInput, DamagedRecord, UnknownSecret, UnknownUser, WrongKey, limits


@pytest.fixture
def site(tmp_path):
    site = stand_in.Site(tmp_path, stand_in.Bundle())
    site.key = site.enrol("ada")
    site.vault.seal("ada", "disk", b"first", key=site.key)
    return site


@pytest.mark.parametrize("size", [0, 1, limits.SEALED_BYTES])
def test_a_secret_opens_to_a_later_login(site, size):
    site.vault.seal("ada", "cl\u00e9", b"\xff" * size, key=site.key)
    assert site.vault.unseal("ada", "cle\u0301", key=site.verify("ada")) == b"\xff" * size
    assert site.vault.names("ada") == ["cl\u00e9", "disk"]


def test_overwriting_must_be_asked_for(site):
    with pytest.raises(BadInput, match="replace"):
        site.vault.seal("ada", "disk", b"second", key=site.key)
    assert site.vault.unseal("ada", "disk", key=site.key) == b"first"
    site.vault.seal("ada", "disk", b"second", key=site.key, replace=True)
    assert site.vault.unseal("ada", "disk", key=site.key) == b"second"


def test_deleting(site):
    site.vault.delete("ada", "disk", key=site.key)
    for method in (site.vault.unseal, site.vault.delete):
        with pytest.raises(UnknownSecret):
            method("ada", "disk", key=site.key)
    with pytest.raises(UnknownUser):
        site.vault.names("nobody")


def test_secrets_move_to_the_new_key_and_no_other_key_touches_them(site):
    new = site.rotate("ada", site.key)
    for key in (site.key, site.enrol("bob"), None, new.derive("disk")):
        with pytest.raises(WrongKey):
            site.vault.unseal("ada", "disk", key=key)
        with pytest.raises(WrongKey):
            site.vault.delete("ada", "disk", key=key)
        with pytest.raises(WrongKey):
            site.vault.seal("ada", "other", b"", key=key)
    assert site.vault.unseal("ada", "disk", key=new) == b"first"


def test_every_flipped_byte_and_cut_is_noticed(site):
    with site.store.transaction() as transaction:
        sealed = transaction.blob("secrets", 100, user="ada", name="disk")
    places = range(len(sealed))
    for data in (*(damage.flipped(sealed, n) for n in places), *(sealed[:n] for n in places), 7):
        damage.execute(site, "UPDATE secrets SET data = ?", data)
        with pytest.raises(DamagedRecord):
            site.vault.unseal("ada", "disk", key=site.key)


def test_a_damaged_secret_stops_a_rotation_until_it_is_deleted(site):
    site.vault.seal("ada", "mail", b"second", key=site.key)
    damage.execute(site, "UPDATE secrets SET name = 'renamed' WHERE name = 'mail'")
    with pytest.raises(DamagedRecord, match="renamed"):
        site.rotate("ada", site.key)
    assert site.vault.unseal("ada", "disk", key=site.verify("ada")) == b"first"
    site.vault.delete("ada", "renamed", key=site.key)
    assert site.vault.unseal("ada", "disk", key=site.rotate("ada", site.key)) == b"first"
