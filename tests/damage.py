"""Damaged records and damaged database files, for the tests and bench/faults.py."""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace

import stand_in
from glancekey import DamagedRecord, GlancekeyError
from glancekey.basics.files import sha256
from glancekey.formats.record import Head
from glancekey.store import tallies
from stand_in import PIN, Site

SECRET = b"the disk's key"


def stored(site, user):
    with closing(sqlite3.connect(site.database)) as db:
        return db.execute("SELECT data FROM records WHERE user = ?", (user,)).fetchone()[0]


def execute(site, statement, *values):
    with closing(sqlite3.connect(site.database, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute(statement, values)


def overwrite(site, user, data):
    execute(site, "UPDATE records SET data = ? WHERE user = ?", data, user)


def flipped(data, place, bits=1):
    return data[:place] + bytes([data[place] ^ bits]) + data[place + 1 :]


class Victim:
    """Ada's record has every optional part. Eve has the same face, PIN and device secret, so a
    record moved between them is held back by its name alone."""

    def __init__(self, folder):
        self.site = site = Site(folder, stand_in.Bundle(), device_secret=bytes(16))
        self.images = stand_in.images("ada")
        self.key = site.enrol("ada")
        site.enroller.add_look("ada", stand_in.images("ada in glasses"), key=self.key, pin=PIN)
        self.code = site.enroller.new_recovery_code("ada", self.key)
        site.vault.seal("ada", "disk", SECRET, key=self.key)
        with stand_in.cheap_pins():
            other = site.enroller.enroll("eve", self.images, pin=PIN)
        site.enroller.add_look("eve", stand_in.images("ada in glasses"), key=other, pin=PIN)
        site.enroller.new_recovery_code("eve", other)
        self.record, self.other = stored(site, "ada"), stored(site, "eve")
        self.head_bytes = len(Head.parse(self.record).encode())

    def verify(self):
        (self.site.folder / tallies.FILE_NAME).unlink(missing_ok=True)
        return self.site.verifier.verify("ada", self.images[:1], pin=PIN)

    def recover(self):
        return self.site.verifier.recover("ada", self.code)

    def rechecked(self, data):
        """With the digest of the looks and the checksum put right, as a forger would."""
        end = self.head_bytes
        digest = end - 32 - 32 - 24 - 32
        body = data[:digest] + sha256(data[end:]) + data[digest + 32 : end - 32]
        return body + sha256(body) + data[end:]

    def damaged(self, kind, draw):
        data = self.record
        place = draw.randrange(draw.choice((self.head_bytes, len(data))))
        span = draw.randint(1, 64)
        match kind:
            case "flipped byte":
                return flipped(data, place, draw.randint(1, 255))
            case "cut or extended":
                return draw.choice((data[:place], data + draw.randbytes(span)))
            case "bytes moved":
                return data[:place] + draw.choice((b"", bytes(2 * span))) + data[place + span :]
            case "another user's bytes":
                end = draw.choice((place + span, len(data)))
                return data[:place] + self.other[place:end] + data[end:]
            case "another user's record":
                return self.other.replace(b"eve", draw.choice((b"eve", b"ada")), 1)


KINDS = (
    *("flipped byte",) * 4,
    *("cut or extended", "bytes moved", "another user's bytes") * 2,
    "another user's record",
)


def damaged_records(victim, count, seed=0):
    """Every other record has its checksums recomputed. None may give a key to a face."""
    draw, outcomes = random.Random(seed), Counter()
    while (done := outcomes.total()) < count:
        data, forged = victim.damaged(draw.choice(KINDS), draw), done % 2 == 1
        if forged:
            data = victim.rechecked(data)
        if data == victim.record:
            continue
        overwrite(victim.site, "ada", data)
        try:
            victim.verify()
        except GlancekeyError as error:
            outcomes["recomputed" if forged else "as damaged", type(error).__name__] += 1
        else:
            raise AssertionError(f"a key came from {data.hex()}")
        if done % 10 < 2:
            with suppress(GlancekeyError):
                assert victim.recover() == victim.key
    overwrite(victim.site, "ada", victim.record)
    return outcomes


def damaged_files(victim, count, seed=0):
    """Damage anywhere in the SQLite file. Each use gives the right answer or a GlancekeyError."""
    site, draw, outcomes = victim.site, random.Random(seed), Counter()
    whole = site.database.read_bytes()
    # Most of a small database is padding, or the scheme, whose copy is not even read.
    scheme = site.bundle.schemes[0].encode()
    pieces = (slice(start, start + 16) for start in range(0, len(whole), 16))
    used = [piece.start for piece in pieces if any(whole[piece]) and whole[piece] not in scheme]
    for _ in range(count):
        data = whole
        for _ in range(draw.randint(1, 3)):
            data = flipped(data, draw.choice(used) + draw.randrange(16), 1 << draw.randrange(8))
        site.database.write_bytes(
            data[: draw.randrange(len(data))] if draw.random() < 0.1 else data
        )
        outcomes[_use(victim)] += 1
    site.database.write_bytes(whole)
    return outcomes


def _use(victim):
    site, key = replace(victim.site), victim.key
    steps = (
        lambda: site.store.users() is not None,
        lambda: victim.verify() == key,
        lambda: victim.recover() == key,
        lambda: site.vault.unseal("ada", "disk", key=key) == SECRET,
        lambda: site.vault.unseal("ada", "disk", key=site.rotate("ada", key)) == SECRET,
        lambda: site.store.revoke("eve") is None,
    )
    errors = []
    for step in steps:
        try:
            assert step()
        except GlancekeyError as error:
            errors.append(type(error))
    if not errors:
        return "unharmed"
    return (DamagedRecord if DamagedRecord in errors else errors[0]).__name__
