"""The one way to lock a secret to images, and the one way to get it back, with no store."""

import os
from itertools import chain
from typing import NamedTuple

from glancekey.errors import NoMatch
from glancekey.formats.record import Binding, Look, Record
from glancekey.pipeline import lockers
from glancekey.pipeline.capture import Capture
from glancekey.pipeline.enrolment import choose_frames
from glancekey.pipeline.factors import Factors
from glancekey.pipeline.owner import Owner
from glancekey.pipeline.quality import Use
from glancekey.pipeline.reading import Reader
from glancekey.pipeline.schedule import Try, login_guide, tries
from glancekey.pipeline.symbols import instance

_HARD_SHARE = 1 / 128  # of the budget: more than a quick try has
_READ_AHEAD = 3  # frames to read while Argon2id runs


def new_secret() -> bytes:
    return os.urandom(lockers.SECRET_BYTES)


def sit(capture: Capture, reader: Reader, owner: Owner | None, fewest: int = 0) -> Owner:
    """Whom the images show, if they make an enrolment and that is `owner` (None is anyone).
    `fewest` overrides the modality's number of frames."""
    frames = choose_frames(capture, reader, fewest or reader.modality.fewest_frames)
    crops = [frame.crop for frame in frames]
    reading = reader.read(crops, use=Use.ENROL)
    if owner:
        owner.require_in(crops, reader)
    return Owner(reader, reading)


def lock(binding: Binding, sitter: Owner, factors: Factors, secret: bytes) -> Look:
    symbols = instance(sitter.reader.scheme, binding.instance)
    return lockers.lock(symbols, sitter.reading, factors, secret)


class Effort(NamedTuple):
    """What a login took. It tells how like the enrolment the person looked, so do not store it."""

    frames: int  # usable ones
    hashes: int
    hard: bool  # it came near to failing, and another look would help


class Opened(NamedTuple):
    secret: bytes
    owner: Owner
    effort: Effort


class Opening:
    """One attempt at a record. Making it waits for a usable frame, or raises BadCapture: until
    then nothing has been tried, and nothing counts against the user."""

    def __init__(self, record: Record, reader: Reader, factors: Factors, capture: Capture) -> None:
        self._reader, self._factors, self._capture = reader, factors, capture
        symbols = instance(reader.scheme, record.binding.instance)
        self._opener = lockers.Opener(symbols, record.looks, factors, capture.cancel)
        self._may_be_tilted = record.binding.enrolled_at is None  # release 0.1.0 made it
        guide = login_guide(capture, reader)
        frames = capture.frames(reader, Use.VERIFY, guide, busy_cores=int(not factors.ready))
        if (first := next(frames, None)) is None:
            raise capture.shortage(0, 1)
        self._tries = tries(chain([first], frames), capture, guide)

    def run(self) -> Opened:
        """The secret, or NoMatch."""
        for now in self._tries:
            if self._better_read_on(now):
                continue
            before = self._opener.hashes
            # Every frame that a liveness check has passed must take part.
            kept = now if self._capture.liveness else now.without_strays(self._reader)
            readings = kept.readings(self._reader, tilted_too=self._may_be_tilted)
            if secret := self._opener.open(readings, now.share):
                return Opened(secret, self._owner(now), self._effort(self._opener.hashes - before))
        raise NoMatch("no match")

    def _effort(self, last_try: int) -> Effort:
        """Earlier tries may have gone on a passer-by, so only the last says how hard it was."""
        hard = 0 < self._reader.scheme.budget * _HARD_SHARE < last_try
        return Effort(self._capture.usable, self._opener.hashes, hard)

    def _better_read_on(self, now: Try) -> bool:
        """Another frame costs nothing if it has been read, or while the PIN is being stretched."""
        waiting = len(now.frames) < _READ_AHEAD and not self._factors.ready
        return now.quick and (self._capture.is_ahead or waiting)

    def _owner(self, now: Try) -> Owner:
        reading = self._reader.read([frame.crop for frame in now.frames], quick=now.quick)
        return Owner(self._reader, reading, [frame.reading for frame in now.frames])
