"""The two answers that a reader came for: is the bundle fit, and what does a thief need?"""

import math
from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

from glancekey_export.calibrate.shapes import DEFAULT_BUDGET
from glancekey_export.report import wording
from glancekey_export.report.chart import power

_LOGIN = math.log2(DEFAULT_BUDGET)
_POOR_RATE, _GOOD_RATE = 0.8, 0.9
_POOR_BITS = 42  # within 16 bits of a login's own search, strangers begin to get in
_GOOD_BITS = 48
_GOOD_SHARE = 0.85  # of the bits that the bundle was calibrated to


class Grade(Enum):
    """From the worst to the best."""

    UNFIT = "Not fit for this camera"
    UNKNOWN = "Too little evidence to call it fit for this camera"
    RESERVED = "Usable on this camera, with reservations"
    FIT = "Fit for this camera"


class Verdict(NamedTuple):
    grade: Grade
    reasons: list[str]  # the worst first


def fitness(found: dict[str, Any]) -> Verdict:
    """The worst of three grades: for the owners, for the key's strength, and for strangers."""
    graded = [_owners(found), _strength(found), _strangers(found)]
    graded.sort(key=lambda each: list(Grade).index(each[0]))
    return Verdict(graded[0][0], [reason for _, reason in graded])


def _owners(found: dict[str, Any]) -> tuple[Grade, str]:
    rate, (low, _) = found["accept_rate"], found["accept_rate_interval"]
    fact = f"People got their own key in {found['accepted']:,} of {found['attempts']:,} attempts"
    if rate < _GOOD_RATE:
        cause = max(found["failures"], key=found["failures"].get)
        remedy = (
            "Try more images to an attempt, or calibrate on this camera."
            if cause == "no match"
            else f"The commonest failure was “{cause}”, so look at the images first."
        )
        if rate < _POOR_RATE:
            return Grade.UNFIT, f"{fact}, and under {_POOR_RATE:.0%} is too few. {remedy}"
        return Grade.RESERVED, f"{fact}, so they will often try twice. {remedy}"
    if low < _POOR_RATE:
        return Grade.UNKNOWN, f"{fact}, but with so few the true rate may be {low:.0%}."
    return Grade.FIT, f"{fact}."


def _strength(found: dict[str, Any]) -> tuple[Grade, str]:
    bits, calibrated = found["bits"], found.get("calibrated_bits")
    if bits is None:
        return Grade.UNKNOWN, f"The key's strength is unknown: {wording.too_few(found)}."
    fact = f"The key has an estimated {bits:.0f} bits"
    fell = calibrated is not None and bits < _GOOD_SHARE * calibrated
    remedy = "Calibrate with a higher --target-bits."
    if fell:
        fact += f", where the bundle was made for {calibrated:.0f}"
        remedy = "These people read too much alike: check the images, and calibrate on this camera."
    if bits < _POOR_BITS:
        return Grade.UNFIT, f"{fact}. Under {_POOR_BITS} is too weak. {remedy}"
    if fell or bits < _GOOD_BITS:
        return Grade.RESERVED, f"{fact}. {remedy}"
    return Grade.FIT, f"{fact} against someone with no image of its owner."


def _strangers(found: dict[str, Any]) -> tuple[Grade, str]:
    opened, searches = found["false_accepts"], found["impostor_searches"]
    if not searches:
        return Grade.UNKNOWN, "No stranger's search was tried; see --impostors."
    if opened:
        return Grade.UNFIT, (
            f"Someone else got the key in {opened:,} of {searches:,} tries. If that is one person "
            "under two names, merge their folders and evaluate again."
        )
    return Grade.FIT, f"No stranger got a key in {searches:,} tries."


def thief(found: dict[str, Any]) -> tuple[str, list[str]]:
    """What someone with a photo needs, in a line and then case by case."""
    return "A thief with a photo needs only the PIN", list(_thefts(found["attack_work"]))


def _thefts(work: dict[str, Any]) -> Iterator[str]:
    yield (
        "At the camera, the lockout slows their guesses at the PIN. Nothing detects "
        "a photo unless the app adds a liveness check."
    )
    if photo := work.get("photo"):
        opened = sum(hashes <= _LOGIN for hashes in photo["log2_hashes"])
        median = photo["median"]
        cost = f"{power(median)} hashes" if median >= 1 else "a single hash"
        reach = (
            f"one photo opens {opened} of {photo['victims']} records within a login's own search "
            f"({power(_LOGIN)} hashes), and half of them within {cost}"
        )
    else:
        reach = "expect one good photo to open a record, though none could be tried here"
    yield (
        f"With a copy of the store there is no lockout. Once the PIN is known, or if there is "
        f"none, {reach}. Trying every six-digit PIN is a small job, so use a long one, or a "
        "device secret that is not kept with the store. A guard limits the guesses."
    )
    if blind := [work[name]["tenth_percentile"] for name in ("mean", "collection") if name in work]:
        yield (
            f"With the store and the PIN but no photo, the weakest tenth of the records take up "
            f"to {power(min(blind))} hashes by our own search. A cleverer attack may need fewer."
        )
