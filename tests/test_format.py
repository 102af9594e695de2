"""The SDK and a reader that follows docs/format.md must agree with the committed vectors."""

import json
import pickle
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import damage
import spec_reader as spec
import stand_in
from glancekey import BadInput, DamagedRecord, Key, NoMatch, vault
from glancekey.basics import text
from glancekey.basics.files import sha256
from glancekey.formats.record import Binding, Look, Record, Stretch
from glancekey.formats.scheme import Scheme
from glancekey.guard import oprf, protocol
from glancekey.guard.interface import Answer
from glancekey.pipeline.reading import combine
from glancekey.pipeline.symbols import Instance
from glancekey.store import database, lockout, tallies

HERE = Path(__file__).parent
VECTORS = json.loads((HERE / "vectors" / "v1.json").read_text())
GUARDED = json.loads((HERE / "vectors" / "v2.json").read_text())
CHOICES = json.loads((HERE / "vectors" / "choices.json").read_text())
VECTORS["records"] += GUARDED["records"] + CHOICES["records"]
VECTORS["schemes"] |= CHOICES["schemes"]
SCHEMES = {name: bytes.fromhex(data) for name, data in VECTORS["schemes"].items()}
RAW_KEY = bytes.fromhex(VECTORS["key"]["secret"]), bytes.fromhex(VECTORS["key"]["enrolment"])
KEY = Key(*RAW_KEY)


def each(group):
    return pytest.mark.parametrize("case", VECTORS[group], ids=lambda case: case.get("scenario"))


def reading_of(case, scheme):
    person = VECTORS["people"][case["person"]]
    views = (np.float32(person["embeddings"]) - scheme.mean) @ scheme.matrix.T
    return combine(scheme, views, np.float32(person["weights"]))


@each("symbols")
def test_symbols(case):
    scheme = Scheme.parse(SCHEMES[case["scheme"]])
    instance = Instance(scheme, case["instance"])
    symbols = instance.symbols(reading_of(case, scheme))
    assert symbols[instance.layout.subsets].tolist() == case["lockers"]
    assert scheme.encode() == SCHEMES[case["scheme"]]

    s = spec.read_scheme(SCHEMES[case["scheme"]])
    reading = spec.reading(s, **VECTORS["people"][case["person"]])
    found = [spec.symbols(s, case["instance"], reading, i) for i in range(s.lockers)]
    assert found == case["lockers"]


def test_choices():
    case, data = CHOICES["picked"], SCHEMES["choices"]
    scheme, s = Scheme.parse(data), spec.read_scheme(data)
    instance = Instance(scheme, case["instance"])
    symbols, chosen = instance.pick(reading_of(case, scheme))
    assert chosen.tolist() == case["choices"] and len(set(case["choices"])) > 2
    assert symbols[instance.layout.chosen(chosen).subsets].tolist() == case["lockers"]
    assert scheme.encode() == data

    where = s, case["instance"], spec.reading(s, **VECTORS["people"][case["person"]])
    assert [spec.best_choice(*where, i) for i in range(s.lockers)] == case["choices"]
    assert [spec.symbols(*where, *each) for each in enumerate(case["choices"])] == case["lockers"]


@each("records")
def test_records_by_the_specification(case):
    data, user = bytes.fromhex(case["record"]), case["user"]
    try:
        if "code" in case:
            key = spec.recover(data, user, case["code"])
        else:
            s = spec.read_scheme(SCHEMES[case["scheme"]])
            reading = spec.reading(s, **VECTORS["people"][case["person"]])
            device_secret = bytes.fromhex(case.get("device_secret", ""))
            answer = bytes.fromhex(case.get("answer", ""))
            key = spec.open_record(data, user, s, reading, case.get("pin"), device_secret, answer)
    except spec.Refused as refusal:
        assert str(refusal) == case["expect"]
    else:
        assert (case["expect"], key) == ("key", RAW_KEY)


@each("records")
def test_records_by_the_sdk(case, tmp_path):
    def reader(scheme):
        def read(*_, **__):
            return reading_of(case, scheme)

        return SimpleNamespace(scheme=scheme, modality=stand_in.Squares(), read=read)

    def answer(_, question):
        assert case["expect"] != "key" or question().hex() == case["question"]
        return Answer(bytes.fromhex(case["answer"]))

    device_secret = bytes.fromhex(case.get("device_secret", "")) or None
    site = stand_in.Site(tmp_path, SimpleNamespace(schemes=(), reader=reader), device_secret)
    if "answer" in case:
        kind = 1 if "pin" in case and not device_secret else 2
        site.guard = SimpleNamespace(kind=kind, answer=answer)
    user, verifier = case["user"], site.verifier
    row = text.name(user), bytes.fromhex(case["record"])
    damage.execute(site, "INSERT INTO records VALUES (1, ?, ?)", *row)
    try:
        if "code" in case:
            key = verifier.recover(user, case["code"])
        else:
            scheme = SCHEMES[case["scheme"]]
            damage.execute(site, "INSERT INTO schemes VALUES (?, ?)", sha256(scheme), scheme)
            key = verifier.verify(user, stand_in.images("anyone"), pin=case.get("pin"))
    except NoMatch:
        assert case["expect"] == "no match"
    except DamagedRecord as error:
        assert case["expect"] == ("tampered" if "tampered" in str(error) else "damaged")
    else:
        assert (case["expect"], key) == ("key", KEY)


def guarded(group):
    case = GUARDED["records"][GUARDED[group]["record"]]
    return GUARDED[group], case, spec.read_head(bytes.fromhex(case["record"]), case["user"])


def test_a_servers_answer_and_the_proof_of_a_login():
    server, case, head = guarded("server")
    question = spec.question(head, case["pin"])
    blinded, finalize = oprf.blind(question)
    evaluation, public_key = oprf.evaluate(bytes.fromhex(server["seed"]), blinded)
    assert (question.hex(), public_key) == (case["question"], head.public_key)
    assert finalize(evaluation, public_key)[:32].hex() == case["answer"]
    signer, serial = KEY.login_signer(head.latch), server["serial"]
    assert signer.private_bytes_raw() == spec.login_seed(RAW_KEY, head)
    assert signer.public_key().public_bytes_raw().hex() == server["login_key"]
    message = protocol.login_message(head.guard, head.latch, serial)
    assert message == spec.login_message(head, serial)
    assert signer.sign(message).hex() == server["signature"]


def test_the_names_of_a_latch_in_a_tpm():
    tpm, _, head = guarded("tpm")
    assert [name.hex() for name in spec.tpm_names(head)] == tpm["names"]


def test_an_export(store):
    export, case, _ = guarded("export")
    data = bytes.fromhex(export["file"])
    record, scheme, sealed = spec.read_export(data)
    assert (record.hex(), scheme) == (case["record"], SCHEMES[case["scheme"]])
    assert store.import_user(data).secrets == tuple(sealed) == tuple(export["secrets"])
    for name, secret in export["secrets"].items():
        assert spec.unseal(RAW_KEY, "ada", name, sealed[name]).hex() == secret
        assert vault.Vault(store).unseal("ada", name, key=KEY).hex() == secret
    assert store.export_user("ada") == data


@each("derive")
def test_derived_keys(case):
    arguments = case["label"], case["length"]
    assert KEY.derive(*arguments).hex() == spec.derive(RAW_KEY, *arguments).hex() == case["key"]


@each("sign")
def test_signing_keys(case):
    seed = KEY.signing_key(case["relying_party"]).private_bytes_raw()
    assert seed.hex() == spec.signing_seed(RAW_KEY, case["relying_party"]).hex() == case["seed"]


@each("sealed")
def test_sealed_secrets(case, store):
    row = case["user"], case["name"], bytes.fromhex(case["sealed"])
    with store.transaction(write=True) as transaction:
        transaction.db.execute("INSERT INTO secrets VALUES (?, ?, ?)", row)
        for unseal, error in (
            (lambda: vault.read(transaction, *row[:2], KEY), DamagedRecord),
            (lambda: spec.unseal(RAW_KEY, *row), spec.Refused),
        ):
            if case["data"] is None:
                with pytest.raises(error):
                    unseal()
            else:
                assert unseal().hex() == case["data"]


def test_what_the_sdk_writes_today_opens_by_the_specification(tmp_path):
    victim = damage.Victim(tmp_path)
    with closing(sqlite3.connect(victim.site.database)) as db:
        (scheme,), (sealed,) = db.execute(
            "SELECT data FROM schemes UNION ALL SELECT data FROM secrets"
        )
        tables = {sql for (sql,) in db.execute("SELECT sql FROM sqlite_master") if sql}
    s = spec.read_scheme(scheme)
    reading = spec.reading(s, [victim.images[0].ravel().tolist()], [1])
    key = spec.open_record(victim.record, "ada", s, reading, stand_in.PIN, bytes(16))
    assert key == spec.recover(victim.record, "ada", victim.code)
    assert spec.derive(key, "disk", 32) == victim.key.derive("disk", 32)
    assert spec.unseal(key, "ada", "disk", sealed) == damage.SECRET
    page = (HERE.parent / "docs" / "format.md").read_text()
    plain, added = (set(block.splitlines()) for block in re.findall("```sql\n([^`]*)", page))
    assert tables == plain
    with victim.site.store.transaction(write=True) as transaction:
        database.allow_latches(transaction.db)
        rows = transaction.db.execute("SELECT sql FROM sqlite_master")
        assert {sql for (sql,) in rows if sql} == plain | added


def test_failure_counts_are_laid_out_as_specified(tmp_path):
    site = stand_in.Site(tmp_path, stand_in.Bundle())
    site.enrol("ada")
    with pytest.raises(NoMatch):
        site.verify("ada", "wrong")
    slot = (tmp_path / tallies.FILE_NAME).read_bytes()[64:]
    assert spec.Bytes(slot).take("Qd16s") == (1, 0, lockout.now().boot)
    assert (
        slot[48:] == sha256(slot[:48] + spec.read_head(damage.stored(site, "ada"), "ada").mac)[:16]
    )


def exactly(size):
    return st.binary(min_size=size, max_size=size)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(
    st.builds(
        Binding,
        st.text(min_size=1, max_size=63) | st.just("n" * 255),
        exactly(32),
        exactly(32),
        st.integers(0, 2**32 - 1),
        st.booleans(),
        st.none() | st.builds(Stretch, exactly(16), *map(st.integers, (32, 1, 1), (1 << 18, 8, 4))),
    ),
    st.lists(st.builds(Look, exactly(32), exactly(32), exactly(36)), min_size=1, max_size=4),
    st.just(b"") | exactly(24),
)
def test_a_record_survives_encoding(binding, looks, recovery):
    record = Record(binding, tuple(looks), recovery).signed(KEY)
    parsed = Record.parse(record.encode())
    assert parsed == record and parsed.is_signed_by(KEY)
    assert not replace(parsed, looks=parsed.looks * 2).is_signed_by(KEY)


def test_derived_keys_are_independent():
    other = Key(RAW_KEY[0], bytes(32))
    keys = KEY.derive("a", 32), KEY.derive("a", 33), KEY.derive("b", 32), other.derive("a", 32)
    seed = KEY.signing_key("a").private_bytes_raw()
    assert len({key[:16] for key in (*keys, seed)}) == 5
    assert other != KEY


@pytest.mark.parametrize("arguments", [("", 32), (b"a", 32), ("a", 0), ("a", 8161), ("a", 1.0)])
def test_derive_refuses_bad_arguments(arguments):
    with pytest.raises(BadInput):
        KEY.derive(*arguments)


def test_a_key_is_not_printed_or_pickled():
    assert f"{KEY} {KEY!r}" == "<glancekey.Key> <glancekey.Key>"
    with pytest.raises(TypeError):
        pickle.dumps(KEY)
