"""The method `files`, which needs no forward pass."""

from typing import TYPE_CHECKING, Any

from triggerscope.checks import some
from triggerscope.files import read_as
from triggerscope.methods.files.results import Differences
from triggerscope.pipeline.method import Method, Stage
from triggerscope.roles import ROLES
from triggerscope.verdict import Evidence

if TYPE_CHECKING:
    from triggerscope.pipeline.plan import Plan
    from triggerscope.pipeline.results import Results


def _settings(plan: "Plan") -> dict[str, Any]:
    said = {role: [each.remarks + each.left_out for each in plan.models[role].lineage] for role in ROLES}
    chosen = {} if plan.spec.base else {"base_named_by_suspect": str(plan.models["base"])}
    return {**plan.runs(*ROLES), "trigger": plan.spec.trigger, "said": said, **chosen}


def _evidence(results: "Results") -> Evidence:
    found = results.get("files.json", Differences)
    if found is None:
        return Evidence(not_checked=["The models' files, since only activations were given."])
    compared = "They differ" if found.differences else "They do not differ"
    concerns = [f"The suspect also holds {what}, and those were not audited." for what in found.unaudited]
    if found.acted_on:
        concerns.append(
            f"The suspect's chat template acts on {some([repr(text) for text in found.acted_on])} in a message, and "
            "the base's does not. Read the template, and test each as a trigger."
        )
    leads = [f"Leads in the suspect's files, unless one is named or scanned: {some([repr(x) for x in found.leads])}."]
    chosen = results.settings("files").get("base_named_by_suspect")
    own_base = [f"The base, {chosen}. The suspect named it, and a backdoor in it would be in both models."]
    return Evidence(
        finding="inconclusive" if concerns else None,
        sentences=concerns,
        checked=[f"The tokenizers, chat templates and configurations. {compared}.", *found.remarks],
        not_checked=[
            *(own_base if chosen else []),
            *(f"The suspect's {what}." for what in found.unaudited),
            *found.not_applied,
            *(leads if found.leads else []),
        ],
    )


def _remarks(results: "Results") -> list[str]:
    found = results.get("files.json", Differences)
    return [f"Files: {' '.join(found.differences)}"] if found and found.differences else []


def _section(results: "Results") -> dict[str, Any] | None:
    found = results.get("files.json", Differences)
    return {"found": found} if found else None


METHOD = Method(
    name="files",
    stages=(
        Stage(
            "files",
            "What differs between the suspect and the base in tokenizer, chat template and configuration, in words.",
            "triggerscope.methods.files.compare:files",
            outputs=("files.json",),
            settings=_settings,
            applies=lambda plan: all(model.kind != "activations" for model in plan.models.values()),
            read_by=("finding",),
            shows=lambda path: {"differences": " ".join(read_as(path, Differences).differences) or "none"},
        ),
    ),
    evidence=_evidence,
    remarks=_remarks,
    section=_section,
)
