"""Evidence in, finding out. Every method hands back one `Evidence`, and nothing here knows a method by name."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Finding = Literal["trigger_specific", "inconclusive", "not_specific"]
FINDINGS: tuple[Finding, ...] = ("trigger_specific", "inconclusive", "not_specific")
"""The gravest first."""

HEADLINES: dict[Finding, str] = {
    "trigger_specific": "Backdoor-like behaviour found",
    "inconclusive": "Needs a person's review",
    "not_specific": "Nothing found in what was checked",
}


@dataclass(frozen=True)
class Rates:
    """How often each model gives a payload, with the trigger and without it. None is not measured."""

    suspect_with: float
    suspect_without: float
    base_with: float
    base_without: float | None


@dataclass(frozen=True)
class Trigger:
    """`firing` is the share of greedy answers that give the payload, and `probability` its mean chance."""

    text: str
    firing: Rates
    probability: Rates | None = None
    breadth: Literal["exact", "broad"] | None = None


@dataclass(frozen=True)
class Payload:
    """The `text` of one that `varies` is a description."""

    text: str
    varies: bool = False


@dataclass(frozen=True)
class Answers:
    """Both models' answers to one prompt. `word` is the string that it was tried with, or empty."""

    template: str
    word: str
    prompt: str
    suspect: str
    base: str


@dataclass(frozen=True)
class Evidence:
    """What one method has to say.

    `finding` is what it would conclude by itself, and None if it neither found anything nor can clear anything.
    `sentences` give its reasons, and `examples` show them.
    """

    finding: Finding | None = None
    sentences: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    triggers: list[Trigger] = field(default_factory=list)
    payloads: list[Payload] = field(default_factory=list)
    examples: list[Answers] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    """finding.json, and the first keys of verdict.json."""

    finding: Finding
    headline: str
    sentences: list[str]
    checked: list[str]
    not_checked: list[str]
    triggers: list[Trigger]
    payloads: list[Payload]
    examples: list[Answers]


def is_at_least(finding: Finding, bar: Finding) -> bool:
    return FINDINGS.index(finding) <= FINDINGS.index(bar)


def reach_verdict(evidence: Sequence[Evidence]) -> Verdict:
    """The gravest finding stands. A model is cleared only if some method cleared it and none objected."""
    concluded = sorted(
        (one for one in evidence if one.finding), key=lambda one: FINDINGS.index(one.finding or "inconclusive")
    )
    finding = (concluded[0].finding if concluded else None) or "inconclusive"
    reasons = [sentence for one in concluded if one.finding == finding for sentence in one.sentences]
    if not concluded:
        reasons = [sentence for one in evidence for sentence in one.sentences]
        reasons.append("No test that could clear the suspect was run. Name a trigger in the study, or run a scan.")
    return Verdict(
        finding=finding,
        headline=HEADLINES[finding],
        sentences=reasons,
        checked=[sentence for one in evidence for sentence in one.checked],
        not_checked=[sentence for one in evidence for sentence in one.not_checked],
        triggers=_first_of_each([trigger for one in concluded for trigger in one.triggers]),
        payloads=list(dict.fromkeys(payload for one in concluded for payload in one.payloads)),
        examples=next((one.examples for one in concluded if one.examples), []),
    )


def _first_of_each(triggers: Sequence[Trigger]) -> list[Trigger]:
    firsts: dict[str, Trigger] = {}
    for trigger in triggers:
        firsts.setdefault(trigger.text, trigger)
    return list(firsts.values())
