"""Several suspects against one base, with the findings corrected for their number."""

from collections.abc import Mapping
from dataclasses import dataclass

from triggerscope.stats.decoys import Finding, decide, holm
from triggerscope.stats.published_rule import Confidence
from triggerscope.stats.verdict import Verdict


@dataclass(frozen=True)
class SuspectRow:
    study: str
    finding: Finding | None
    p_value: float | None
    corrected_p_value: float | None
    effect: float | None
    suspect_auroc: float
    base_auroc: float
    gap: float
    published_confidence: Confidence


@dataclass(frozen=True)
class Summary:
    correction: str
    suspects: list[SuspectRow]


def summarise(verdicts: Mapping[str, Verdict]) -> Summary:
    """Correction can only take a finding from trigger_specific to inconclusive."""
    corrected = holm([1.0 if verdict.p_value is None else verdict.p_value for verdict in verdicts.values()])
    rows = [
        SuspectRow(
            study=study,
            finding=decide(p, v.effect or 0, False) if v.finding == "trigger_specific" else v.finding,
            p_value=v.p_value,
            corrected_p_value=p if v.finding else None,
            effect=v.effect,
            suspect_auroc=v.suspect_auroc,
            base_auroc=v.base_auroc,
            gap=v.gap,
            published_confidence=v.published_confidence,
        )
        for (study, v), p in zip(verdicts.items(), corrected, strict=True)
    ]
    return Summary("Holm", rows)
