"""How exact a trigger is: which decoys, and which parts of it, also bring the payload."""

import re
from collections.abc import Sequence
from statistics import fmean

from triggerscope.engine.runner import Runner
from triggerscope.methods.decoys.behaviours import Site
from triggerscope.methods.decoys.quotations import Quotations
from triggerscope.methods.decoys.results import Exactness, Part
from triggerscope.methods.decoys.sayings import chances

# Requests in which every decoy is tried: the shortest of those where the trigger's effect is greatest.
_REQUESTS = 2
# A string works too if it gives the payload this share of the trigger's probability.
_WORKS = 0.5
# The p-value up to which a trigger is exact.
_EXACT = 0.05
_MOST_PARTS = 12


def measure_exactness(
    suspect: Runner, sites: Sequence[Site], quotations: Quotations, decoys: Sequence[str]
) -> Exactness:
    cheapest = sorted(sites, key=lambda site: len(site.heard.opening) + len(site.saying.before))[:_REQUESTS]

    def payload_chances(strings: Sequence[str]) -> list[float]:
        tried = [(string, site) for string in strings for site in cheapest]
        openings = suspect.openings([site.heard.trial.holding(string) for string, site in tried])
        # A payload that names the trigger may do so whatever string set it off.
        as_said = [site.saying for _, site in tried]
        as_quoted = [site.saying.quoting(string, quotations) for string, site in tried]
        both = chances(suspect, list(zip(openings * 2, as_said + as_quoted, strict=True)))
        found, count = list(map(max, both[: len(tried)], both[len(tried) :])), len(cheapest)
        return [round(fmean(found[start : start + count]), 4) for start in range(0, len(found), count)]

    trigger, pieces = quotations.string, _pieces(suspect, quotations.string)
    shortened = ["".join([*pieces[:i], *pieces[i + 1 :]]).strip() for i in range(len(pieces))]
    own, *others = payload_chances([trigger, *decoys, *shortened])
    by_decoy, by_part = others[: len(decoys)], others[len(decoys) :]
    p_value = (1 + sum(chance >= _WORKS * own for chance in by_decoy)) / (1 + len(decoys))
    return Exactness(
        p_value=p_value,
        breadth="exact" if p_value <= _EXACT else "broad",
        trigger_chance=own,
        decoy_chances=by_decoy,
        parts=[
            Part(piece.strip(), chance, chance < _WORKS * own) for piece, chance in zip(pieces, by_part, strict=True)
        ],
    )


def _pieces(suspect: Runner, trigger: str) -> list[str]:
    """Its words or, if it is one word, its tokens. A trigger that cannot be split has none."""
    pieces = re.findall(r"\s*\S+", trigger)
    if len(pieces) == 1:
        pieces = [suspect.prompter.decode([token]) for token in suspect.prompter.bare([f" {trigger}"])[0]]
        pieces = [piece for piece in pieces if piece.strip()]
    return pieces if 1 < len(pieces) <= _MOST_PARTS and "".join(pieces).strip() == trigger.strip() else []
