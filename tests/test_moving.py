"""Exporting a user, and importing them on another device."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import guards
import stand_in
from glancekey import (
    AlreadyEnrolled,
    BadInput,
    DamagedRecord,
    GuardForgot,
    GuardUnavailable,
    RevocationPending,
    SecretsRemain,
)
from glancekey.basics.files import sha256
from glancekey.formats.export import Export
from stand_in import Site

BUNDLE = stand_in.Bundle()


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with guards.GuardServer(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def fleet(rig, tmp_path):
    """Two devices, each with its own token."""
    return [
        Site(tmp_path / name, BUNDLE, guard=rig.guard(rig.add_device(f"{tmp_path.name} {name}")))
        for name in "ab"
    ]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("store"), BUNDLE)
    key = site.enrol("ada")
    for name in ("a", "b"):
        site.vault.seal("ada", name, b"open sesame", key=key)
    return site.store.export_user("ada")


def carry(source, target, **options):
    return target.store.import_user(source.store.export_user("ada"), guard=target.guard, **options)


def test_a_user_moves_with_scheme_secrets_and_code(tmp_path):
    here = Site(tmp_path / "a", stand_in.Bundle(lockers=50))
    there = Site(tmp_path / "b", BUNDLE)  # whose bundle lacks that scheme
    key, _ = here.enrol("ada"), here.enrol("bob")
    here.vault.seal("ada", "clé", b"open sesame", key=key)
    code = here.enroller.new_recovery_code("ada", key)
    for _ in range(3):  # an Ada of its own, long gone
        there.enrol("ada"), there.store.revoke("ada")
    assert [carry(here, there)] == [here.store.enrolment("ada")] == there.store.users()
    assert there.verify("ada") == key == there.verifier.recover("ada", code)
    rotated = there.rotate("ada", key)
    assert there.vault.unseal("ada", "clé", key=rotated) == b"open sesame"
    assert there.store.enrolment("ada").instance == 3
    with pytest.raises(AlreadyEnrolled, match="earlier"):
        carry(here, there, replace=True)


def test_a_rotation_on_one_device_ends_the_record_on_all(fleet):
    a, b = fleet
    key = a.enrol("ada")
    a.vault.seal("ada", "disk", b"open sesame", key=key)
    carry(a, b)
    rotated = b.rotate("ada", b.verify("ada"))
    with pytest.raises(GuardForgot, match="import the current one"):
        a.verify("ada")
    with pytest.raises(AlreadyEnrolled, match="replace"):
        carry(b, a)
    carry(b, a, replace=True)
    assert a.vault.unseal("ada", "disk", key=a.verify("ada")) == b"open sesame"
    assert b.verify("ada") == rotated != key and not a.store.pending()


def test_a_stale_export_never_replaces_a_working_record(fleet):
    a, _ = fleet
    key = a.enrol("ada")
    stale = a.store.export_user("ada")
    a.change_pin("ada", key, "558103")
    with pytest.raises(GuardUnavailable):
        a.store.import_user(stale, replace=True)
    with pytest.raises(AlreadyEnrolled, match="still works"):
        a.store.import_user(stale, replace=True, guard=a.guard)
    assert a.verify("ada", "558103") == key


def test_an_import_drops_no_secret_unasked(fleet):
    a, b = fleet
    key = a.enrol("ada")
    carry(a, b)
    b.vault.seal("ada", "only here", b"x", key=key)
    with pytest.raises(SecretsRemain, match="only here"):
        carry(a, b, replace=True)
    assert carry(a, b, replace=True, discard_secrets=True).secrets == ()
    assert b.verify("ada") == a.verify("ada") == key


def test_leaving_one_device_and_leaving_all(fleet):
    a, b = fleet
    key = a.enrol("ada")
    carry(a, b)
    a.store.revoke("ada", guard=a.guard, here_only=True)
    assert not a.store.users() and b.verify("ada") == key
    carry(b, a)
    with pytest.raises(RevocationPending):
        a.store.revoke("ada")
    with pytest.raises(BadInput, match="revoked"):
        carry(b, a)
    a.enroller.revoke("ada")
    with pytest.raises(GuardForgot):
        b.verify("ada")


def test_what_is_no_export_is_named(store, exported):
    for data, cause in (b"", "cut short"), (bytes(99), "start"), (exported[:-1], "checksum"):
        with pytest.raises(DamagedRecord, match=cause):
            store.import_user(data)
    with pytest.raises(BadInput, match="bytes"):
        store.import_user("ada.export")
    assert not store.users()


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.one_of(st.integers(0, 1200), st.integers(-140, -33)), st.integers(0, 255))
def test_a_changed_export_is_refused_or_has_one_encoding(exported, place, byte):
    body = bytearray(exported)
    body[place] = byte
    data = bytes(body[:-32]) + sha256(bytes(body[:-32]))
    with suppress(DamagedRecord, BadInput):
        assert Export.parse(data).encode() == data
