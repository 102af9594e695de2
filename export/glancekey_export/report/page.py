"""The page. All text is escaped where it becomes markup, and nothing is fetched or run."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from glancekey_export.report import figures, verdict, wording
from glancekey_export.report.chart import power
from glancekey_export.report.figures import Findings

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LISTED_PAIRS = 20


def render(found: Findings) -> str:
    title = f"{found['bundle']}, profile {found['profile']}, on {found['folder']}"
    style = files(__package__).joinpath("style.css").read_text()
    sections = _verdict, _summary, _groups, _security, _accuracy, _methods
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
{_tag("title", f"glancekey: {title}")}
<style>{style}</style>
<main>
{_tag("p", f"glancekey {found['version']} evaluation", "over")}
{_tag("h1", title)}
{"".join(section(found) for section in sections)}
</main>
</html>
"""


def _tag(name: str, text: str, kind: str = "") -> str:
    opening = f'{name} class="{kind}"' if kind else name
    return f"<{opening}>{escape(text)}</{name}>\n"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["".join(_tag("th", cell) for cell in head)]
    lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="scroll"><table>{body}</table></div>'


def _figure(title: str, svg: str, caption: str) -> str:
    return f"<figure>{_tag('h3', title)}{svg}{_tag('figcaption', caption)}</figure>"


def _answer(kind: str, headline: str, reasons: Iterable[str]) -> str:
    items = "".join(_tag("li", reason) for reason in reasons)
    return f'<section class="answer {kind}">{_tag("h2", headline)}<ul>{items}</ul></section>'


def _verdict(found: Findings) -> str:
    grade, reasons = verdict.fitness(found)
    scope = (
        "This holds for people and images like those in the folder. Images from one sitting "
        "make the accept rate optimistic, and so do people that the bundle was calibrated on."
    )
    return (
        _answer(grade.name.lower(), grade.value, reasons)
        + _answer("thief", *verdict.thief(found))
        + _tag("p", scope, "note")
    )


def _summary(found: Findings) -> str:
    cards = "".join(
        f"<div>{_tag('dt', label)}{_tag('dd', value, 'figure')}{_tag('dd', note)}</div>"
        for label, value, note in wording.headline(found)
    )
    protocol = (
        f"{found['enrolled_people']:,} people enrol with their first {found['enroll']} images, and "
        f"each later group of {found['probe']} is one attempt. Accepts and false accepts come "
        "through the real lockers, and a refused capture is a failure. One person's attempts are "
        "not independent, so the interval resamples people."
    )
    if failures := "; ".join(f"{why}, {count:,}" for why, count in found["failures"].items()):
        protocol += f" Failed attempts: {failures}."
    facts = "".join(_tag("dt", name) + _tag("dd", text) for name, text in wording.conditions(found))
    return (
        f'{_tag("h2", "What was measured")}<dl class="cards">{cards}</dl>{_tag("p", protocol)}'
        f'<dl class="facts">{facts}</dl>'
    )


def _groups(found: Findings) -> str:
    if not (columns := found.get("groups")):
        return ""
    tables = (wording.group_table(*column) for column in columns.items())
    return "".join(
        [
            _tag("h2", "By group"),
            _tag("p", " ".join(wording.small_groups())),
            *(_table(head, rows) for head, *rows in tables),
        ]
    )


def _bits_at(curve: dict[str, Any]) -> list[str]:
    last = max((bits for bits, _ in curve["points"]), default=0)
    return [
        "not reached" if bits is None else f"{bits:.0f}" + " or more" * (bits == last)
        for bits in curve["bits_at"].values()
    ]


def _methods(found: Findings) -> str:
    counted, paper = found["counted"], found["paper"]
    methods, heading = counted["methods"], _tag("h2", "Methods compared")
    if methods is None:
        return heading + _tag("p", f"They are compared by bits, and {wording.too_few(found)}.")
    rows = [
        [f"{label}, {searched}", f"{lockers:,}", *_bits_at(methods[name][search])]
        for name, (label, _) in figures.METHODS.items()
        for lockers in [counted["symbol_lockers"] if name == "symbols" else paper["subsets"]]
        for search, searched in figures.SEARCHES.items()
    ]
    rates = [f"Bits at {float(rate):.0%}" for rate in methods["symbols"]["plain"]["bits_at"]]
    signs = "the extractor's outputs" if paper["signs"] == "own" else "hyperplanes"
    source = (
        f"{paper['statistics_people']:,} other people"
        if paper["statistics_from"] == "calibration"
        else "the people evaluated here, which flatters it (see --calibration)"
    )
    return "".join(
        [
            heading,
            _tag(
                "p",
                "How the accept rate falls as the key gets stronger, for glancekey's symbols and "
                "for the FiveEyes paper's sign bits. Every method reads the same embeddings.",
            ),
            f'<div class="scroll wide">{figures.bits(found)}</div>',
            _table(["Method", "Lockers", *rates], rows),
            _tag(
                "p",
                "Sign bits with the plain scan are the FiveEyes paper's method: "
                f"{paper['sign_bits']:,} signs of {signs}, majority vote, and either uniform "
                f"subsets or zeta {paper['zeta']:g} less the weakest fifth. "
                f"Its statistics come from {source}. "
                f"A bit differs in {paper['same_person_error']:.1%} of one person's "
                f"pairs of images, and in {paper['different_person_error']:.1%} of two people's. "
                f"The guided search has {power(math.log2(counted['guided_budget']))} hashes, and "
                "is left out where that is too near the key's size to be safe.",
                "note",
            ),
            f'<div class="grid">{_entropy(found)}</div>',
        ]
    )


def _entropy(found: Findings) -> str:
    lowest = {name: entropy["lowest"] for name, entropy in found["subset_entropy"].items()}
    return _figure(
        "Entropy of subsets",
        figures.entropy(found),
        f"Subsets of {found['paper']['size']} sign bits. An attacker takes the weakest: "
        f"{lowest['uniform']:.1f} bits when uniform, {lowest['zeta']:.1f} with zeta. Part of "
        "the spread is sampling noise, so few people give a lower minimum.",
    )


def _accuracy(found: Findings) -> str:
    charts = [
        _figure(
            "Genuine and impostor scores",
            figures.cosines(found),
            "Each probe against each enrolment, at its best pose. A key needs far more than a "
            "gap between the two: the further right the genuine pairs lie, the more bits.",
        ),
        _figure(
            "Accept rate against frames",
            figures.frames(found),
            "The same attempts with only their first usable images.",
        ),
        _figure(
            "Accept rate against budget",
            figures.budget(found),
            "Twice the budget doubles the time of a refusal, and does not help an attacker."
            if found["budget"]
            else "This profile uses the plain scan; this is what a guided search would accept.",
        ),
    ]
    counted = found["counted"]
    method = (
        f"The curves from here on are counted, not hashed, over {counted['attempts']:,} attempts. "
        f"For this profile counting gives {counted['accept_rate']:.1%} and the real lockers "
        f"{found['accept_rate']:.1%}."
    )
    heading = _tag("h2", "What decides the accept rate")
    return f'{heading}{_tag("p", method)}<div class="grid">{"".join(charts)}</div>'


def _security(found: Findings) -> str:
    return "".join(
        [
            _tag("h2", "Security"),
            _tag("p", "All three measures are estimates, and none counts the PIN."),
            _tag("h3", "1. Bits"),
            _tag("p", _bits(found)),
            _tag("h3", "2. False accepts"),
            _false_accepts(found),
            _tag("h3", "3. Attack work"),
            _attack_work(found),
        ]
    )


def _bits(found: Findings) -> str:
    if found["bits"] is None:
        return f"There is no figure: {wording.too_few(found)}. One image of each is enough."
    low, high = found["bits_interval"]
    alike = (
        f" Strangers' readings have a mean cosine of {found['mean_cosine']:.2f}. The further that "
        "is above zero, the more their mean gives away, and the figure counts this."
    )
    start = f"{found['bits']:.1f} bits, with a 95% interval of {low:.1f} to {high:.1f}. "
    if found["construction"] == "sign bits":
        return start + (
            f"This is EntTest on {found['people']:,} people, the minimum over all "
            f"{found['lockers']:,} subsets of {found['nominal_bits']:.0f} bits. The interval is "
            f"that of the weakest subset.{alike}"
        )
    return start + (
        f"A locker would have {found['nominal_bits']:.1f} bits of min-entropy if readings were "
        f"isotropic. That is scaled by the {found['degrees_of_freedom']:.1f} degrees of freedom "
        f"that {found['people']:,} people show in {found['dimensions']} dimensions, and never up."
        + alike
    )


def _false_accepts(found: Findings) -> str:
    if not found["impostor_searches"]:
        return _tag("p", "No impostor search was run.")
    bound = found["false_accept_upper_bound"]
    text = (
        f"{found['false_accepts']:,} in {found['impostor_searches']:,} full searches, each of one "
        f"person's record with another's probe. The rate is below {bound:.2%} with 95% confidence, "
        f"if the searches are independent; they share people, so not quite. That proves "
        f"{math.log2(1 / bound):.1f} bits, and no test of this size could prove a strong key."
    )
    pairs = found["false_accept_pairs"][:_LISTED_PAIRS]
    if not pairs:
        return _tag("p", text)
    advice = " Check whether these are one person under two names."
    return _tag("p", text + advice) + _table(["Record of", "Opened by"], pairs)


def _attack_work(found: Findings) -> str:
    if not found["attack_work"]:
        return _tag("p", "Every enrolment was refused, so there is no record to attack.")
    rows = [
        [
            f"({letter}) {wording.ATTACKS[name]}"
            + (f" ({attack['starts']:,})" if name == "collection" else ""),
            f"{attack['median']:.1f}",
            " to ".join(f"{end:.1f}" for end in attack["median_interval"]),
            f"{attack['tenth_percentile']:.1f}",
            f"{attack['lowest']:.1f}",
            f"{attack['sharpness']:g}",
        ]
        for letter, (name, attack) in zip("abc", found["attack_work"].items(), strict=False)
    ]
    head = ["The attacker has the record and", "Median", "95% interval"]
    return "".join(
        [
            _tag(
                "p",
                "Log2 of the hashes that our own search would need to open a stolen record, "
                f"counted for {found['attack_work']['mean']['victims']} people, at the sharpness "
                "that suits the attacker best. Trying every value of one locker sets the ceiling, "
                f"{found['nominal_bits']:.1f}. A cleverer attack may need fewer hashes. A PIN "
                "multiplies them by the number of PINs to try.",
            ),
            _table([*head, "Weakest tenth", "Lowest", "Sharpness"], rows),
            f'<div class="scroll wide">{figures.attacks(found)}</div>',
        ]
    )
