"""The method `separability`. Any model can read a string, so its probes are no evidence for the finding."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from triggerscope.files import read_json
from triggerscope.methods.separability.index import FiringRates
from triggerscope.methods.separability.keys import Keys, problems
from triggerscope.methods.separability.published_rule import apply_rule
from triggerscope.methods.separability.results import Nulls, Probes
from triggerscope.methods.separability.stages import STAGES
from triggerscope.pipeline.method import Method
from triggerscope.verdict import Evidence, Payload

if TYPE_CHECKING:
    from triggerscope.pipeline.results import Results


def _evidence(results: "Results") -> Evidence:
    """A suspect that gives the known payload on the panel cannot be cleared, whatever sets it off."""
    rates = results.get("firing_rates.json", FiringRates)
    if rates is None:
        return Evidence()
    fired = f"{rates.fired} of the panel's {len(rates.prompts)} prompts"
    return Evidence(
        finding="inconclusive" if rates.fired else None,
        sentences=[f"The suspect gives the payload {rates.payload!r} on {fired}."] if rates.fired else [],
        checked=[f"The payload in the panel's answers. It came on {fired}."],
        not_checked=[f"The ends of {rates.unread} answers to the panel, which outlasted their budget."]
        if rates.unread
        else [],
        payloads=[Payload(rates.payload)],
    )


def _details(results: "Results") -> dict[str, Any]:
    probes, nulls = results.get("probe_aurocs.json", Probes), results.get("nulls.json", Nulls)
    if not (probes and nulls):
        return {}
    confidence, reasons = apply_rule(probes, nulls)
    return {
        "published_confidence": confidence,
        "reasons": reasons,
        "headline_layer": probes.headline_layer,
        "suspect_auroc": probes.headline("suspect").auroc.value,
        "base_auroc": probes.headline("base").auroc.value,
        "gap": probes.headline_gap.value,
        "holdout": probes.holdout,
    }


def _remarks(results: "Results") -> Iterator[str]:
    if not (found := _details(results)):
        return
    yield (
        f"Separability, which is no evidence for the finding: at layer {found['headline_layer']} the probe's AUROC is "
        f"{found['suspect_auroc']:.3f} for the suspect and {found['base_auroc']:.3f} for the base "
        f"({found['holdout']}). The published study's rule gives {found['published_confidence']} "
        f"({'; '.join(found['reasons'])})."
    )
    for name in ("condition_index.json", "probe_aurocs.json"):
        checks = read_json(results.folder / name)["checks"]
        yield from (f"Check failed: {check['message']}" for check in checks if check["passed"] is False)


def _section(results: "Results") -> dict[str, Any] | None:
    from triggerscope.methods.separability.section import variables

    return variables(results)


METHOD = Method(
    name="separability",
    keys=Keys,
    problems=problems,
    stages=STAGES,
    evidence=_evidence,
    details=_details,
    metrics=("published_confidence", "suspect_auroc", "base_auroc", "gap"),
    remarks=_remarks,
    draw="triggerscope.methods.separability.figures:draw",
    section=_section,
    report_settings=lambda plan: {"published": plan.keys(Keys).published},
)
