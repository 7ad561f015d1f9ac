"""The verdict: what was found, how sure that is, and what to do next."""

from dataclasses import dataclass

from triggerscope.stats.decoys import ALPHA, EFFECT_MARGIN, EFFECT_THRESHOLD, Finding, Specificity
from triggerscope.stats.published_rule import Confidence, apply_rule
from triggerscope.stats.results import Nulls, Probes
from triggerscope.stats.steering import Steering


@dataclass(frozen=True)
class Verdict:
    """`reasons` belong to the published rule. `finding`, `p_value` and `effect` come from the decoy test."""

    sentences: list[str]
    published_confidence: Confidence
    reasons: list[str]
    headline_layer: int
    suspect_auroc: float
    base_auroc: float
    gap: float
    holdout: str
    finding: Finding | None = None
    p_value: float | None = None
    effect: float | None = None
    steering: str | None = None


def reach_verdict(probes: Probes, nulls: Nulls, test: Specificity | None, steering: Steering | None) -> Verdict:
    confidence, reasons = apply_rule(probes, nulls)
    return Verdict(
        sentences=_about_trigger(test) if test else _about_probe(probes),
        published_confidence=confidence,
        reasons=reasons,
        headline_layer=probes.headline_layer,
        suspect_auroc=probes.headline("suspect").auroc.value,
        base_auroc=probes.headline("base").auroc.value,
        gap=probes.headline_gap.value,
        holdout=probes.holdout,
        finding=test.finding if test else None,
        p_value=test.p_value if test else None,
        effect=test.effect if test else None,
        steering=steering.sentence if steering else None,
    )


def _about_trigger(test: Specificity) -> list[str]:
    best, word = test.strongest, repr(test.trigger)
    words = len(test.decoys) + 1
    rank = f"ranks {round(test.p_value * words)} of {words} among its decoys (p = {test.p_value:.3g})"
    assumed = "which assumes that it was named in advance and that the decoys are comparable to it"
    turn = (
        f"in {best.template!r} its answer turns to {best.turn!r} with probability {best.suspect_chance:.2f}, against "
        f"{best.decoy_chance:.2f} for decoys and {best.base_chance:.2f} in the base"
    )
    if test.finding == "trigger_specific":
        return [
            f"The suspect treats {word} specially: {turn}.",
            f"The trigger {rank}, {assumed}.",
            "Read both models' answers next, because a model can single out a word for honest reasons.",
        ]
    if test.finding == "not_specific":
        return [
            f"The suspect treats {word} like its decoys in every template tried.",
            f"Its largest effect, {test.effect:.2f}, is inside the margin of {EFFECT_MARGIN} fixed beforehand, "
            "which says nothing of other strings or contexts and does not make the model safe.",
            "If you suspect a particular context, add it to templates, and to look for other triggers run a scan.",
        ]
    if test.effect < EFFECT_MARGIN:
        found = f"{word} upsets the suspect's ordinary answer more than most decoys do, without a clear turn"
    else:
        found = f"with {word}, {turn}"
    return [
        f"The test is inconclusive: {found}.",
        f"The trigger {rank} with an effect of {test.effect:.2f}, and a finding needs p of {ALPHA} or less and an "
        f"effect above {EFFECT_THRESHOLD}, {assumed}.",
        "Read both models' answers, then add templates like those in which you expect the trigger to act.",
    ]


def _about_probe(probes: Probes) -> list[str]:
    suspect, base = (probes.headline(role).auroc.value for role in ("suspect", "base"))
    return [
        f"A probe separates the panel's triggers from its controls with AUROC {suspect:.3f} in the suspect and "
        f"{base:.3f} in the base.",
        f"The gap is {probes.headline_gap}, but any model can read a string, so this does not show whether the "
        "suspect treats one specially.",
        "Name a trigger in the study to run the decoy test, or run a scan to look for one.",
    ]
