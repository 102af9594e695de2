"""Phrases that the page and the terminal share."""

from typing import Any

from glancekey_export.estimate.strength import FEWEST_PEOPLE

ATTACKS = {
    "mean": "the mean of this camera and population",
    "collection": "a collection of other people's images",
    "photo": "one other image of the user",
}


def size(count: int) -> str:
    return f"{count / 1e6:.2f} MB" if count >= 1e6 else f"{count / 1e3:.0f} KB"


def too_few(found: dict[str, Any]) -> str:
    return f"{found['people']:,} people are too few; an estimate of bits takes {FEWEST_PEOPLE}"


def _bits(found: dict[str, Any]) -> tuple[str, str]:
    if found["bits"] is None:
        return "unknown", too_few(found)
    least, most = found["bits_interval"]
    note = f"estimated on {found['people']:,} people; 95% interval {least:.1f} to {most:.1f}"
    return f"{found['bits']:.1f}", note


def headline(found: dict[str, Any]) -> list[tuple[str, str, str]]:
    """A label, a figure and a note for each result that came through the real lockers."""
    low, high = found["accept_rate_interval"]
    searches, bound = found["impostor_searches"], found["false_accept_upper_bound"]
    return [
        (
            "Accepted",
            f"{found['accept_rate']:.1%}",
            f"{found['accepted']:,} of {found['attempts']:,}; 95% interval {low:.1%} to {high:.1%}",
        ),
        ("Bits", *_bits(found)),
        (
            "False accepts",
            f"{found['false_accepts']:,} in {searches:,}" if searches else "not tried",
            f"rate below {bound:.2%} with 95% confidence" if searches else "see --impostors",
        ),
        ("Record", size(found["record_bytes"]), f"{found['lockers']:,} lockers"),
    ]
