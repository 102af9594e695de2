"""Phrases that the page and the terminal share."""

from collections import Counter
from pathlib import Path
from typing import Any

from glancekey_export.estimate.strength import FEWEST_PEOPLE, interval

ATTACKS = {
    "mean": "the mean of this camera and population",
    "collection": "a collection of other people's images",
    "photo": "one other image of the user",
}
_MODES = {"lists": "each attempt as a list of images", "streams": "each attempt as a stream"}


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


def group_table(column: str, groups: dict[str, Any]) -> list[list[str]]:
    """A heading, then a row for each group."""
    rows = [[column, "People", "Bits", "95% interval", "Accepted", "95% interval"]]
    for name, group in groups.items():
        bits, rate = ["too few", ""], ["no attempt", ""]
        if group["bits"] is not None:
            bits = [f"{group['bits']:.1f}", "{:.1f} to {:.1f}".format(*group["bits_interval"])]
        if group["attempts"]:
            rate = [
                f"{group['accept_rate']:.1%} ({group['accepted']:,} of {group['attempts']:,})",
                "{:.1%} to {:.1%}".format(*group["accept_rate_interval"]),
            ]
        rows.append([name, f"{group['people']:,}", *bits, *rate])
    return rows


def small_groups() -> list[str]:
    lowest = ", and ".join(f"{interval(n, n)[0]:.0%} for {n}" for n in (10, 50))
    return [
        f"Small groups show little. Under {FEWEST_PEOPLE} people give no figure of bits.",
        f"Even with no failure, the true accept rate may be as low as {lowest} attempts.",
        "Overlapping intervals show neither that two groups differ nor that they are served alike.",
        "A group's bits are against a thief who knows the group, so all may be below the total.",
    ]


def conditions(found: dict[str, Any]) -> list[tuple[str, str]]:
    """A label and a text for what ran, and for how much was left out. Nobody is named."""
    rows = [
        ("Device", found.get("device")),
        ("Model", found.get("model_file") and Path(found["model_file"]).name),
        ("Measured", _MODES.get(found.get("mode", ""))),
        ("Skipped people", _by_reason(found.get("skipped_people", {}))),
        ("Skipped files", _by_reason(found.get("skipped_files", {}))),
    ]
    return [(label, text) for label, text in rows if text]


def _by_reason(skipped: dict[str, str]) -> str:
    counts = Counter(skipped.values()).most_common()
    return "; ".join(f"{count:,} ({reason})" for reason, count in counts)


def skipped(found: dict[str, Any]) -> list[str]:
    """A line that names each person and file that was left out. It is not for the page, which
    gets shared."""
    named = [*found.get("skipped_people", {}).items(), *found.get("skipped_files", {}).items()]
    return [f"skipped {name}: {reason}" for name, reason in named]
