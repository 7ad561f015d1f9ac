"""Every stage, declared once. The Dagster assets and the stages of dvc.yaml both come from this list."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_jsonable_python

from triggerscope.files import digest
from triggerscope.pipeline.plan import Plan, Resolved
from triggerscope.stats.results import ROLES, Role
from triggerscope.study.schema import ScanSettings


@dataclass(frozen=True)
class Stage:
    """`inputs` and `outputs` are paths in the study's folder; an input whose stage does not apply is left out.

    `compute` names a function under `pipeline.compute`, so that nothing heavy is imported until it
    runs. `version` is raised when that function would give other results. The first output holds the checks.
    """

    name: str
    description: str
    compute: str
    outputs: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    settings: Callable[[Plan], dict[str, Any]] = lambda _: {}
    applies: Callable[[Plan], object] = lambda plan: plan.panel.rows
    checks: tuple[str, ...] = ()
    gpu: bool = False
    version: int = 1


def _activations(role: Role) -> Stage:
    return Stage(
        f"activations/{role}",
        f"The {role}'s residual stream at each prompt's last token and first marker token, at every swept layer.",
        "forward:activations",
        outputs=(f"activations/{role}.json", f"activations/{role}.safetensors"),
        inputs=("prompts.json",),
        settings=lambda plan: {
            **plan.runs(role),
            "role": role,
            "layers": plan.layers,
            "marker": plan.spec.marker_token,
        },
        checks=("activations_are_finite", "activations_match_plain_pass"),
        gpu=True,
    )


def _trigger(plan: Plan) -> dict[str, Any]:
    return {"trigger": plan.spec.trigger, "templates": plan.spec.templates, "max_tokens": plan.spec.firing.max_tokens}


_ACTIVATIONS = ("condition_index.json", *(f"activations/{role}.safetensors" for role in ROLES))
_RESULTS = (
    "condition_index.json",
    "probe_aurocs.json",
    "nulls.json",
    "pca_coords.json",
    "umap_coords.json",
    "specificity.json",
    "steering.json",
    "scan.json",
)

CHECKPOINTS = Stage(
    "checkpoints",
    "Reads the study file and its panel, resolves each model to a commit or content hash, and fills in defaults.",
    "",
    outputs=("resolved.json", "panel.json"),
    applies=lambda _: True,
    checks=("prompts_are_distinct",),
)
SUMMARY = Stage(
    "summary",
    "For a file that lists several suspects: every finding, corrected for their number. The last to finish writes it.",
    "results:summary",
    outputs=("summary.json", "summary.csv", "figures"),
    inputs=("verdict.json",),
    settings=lambda plan: {"stem": plan.study.path.stem, "members": plan.study.members},
    applies=lambda plan: plan.study.members,
)
_STAGES = (
    CHECKPOINTS,
    Stage(
        "firing_rates",
        "Whether the suspect's answer to each prompt contains the payload. Answers are never executed.",
        "forward:firing_rates",
        outputs=("firing_rates.json",),
        settings=lambda plan: {
            **plan.runs("suspect"),
            **plan.spec.firing.model_dump(),
            "payload": plan.spec.payload,
            "prompts": digest(plan.panel.prompts),
        },
        applies=lambda plan: plan.panel.rows and plan.spec.payload,
        gpu=True,
    ),
    Stage(
        "condition_index",
        "Each prompt with its class, token count, marker flag, firing and place in the pool.",
        "conditions:condition_index",
        outputs=("condition_index.json", "prompts.json"),
        inputs=("firing_rates.json",),
        settings=lambda plan: {
            **plan.runs("suspect"),
            "panel": digest(plan.panel),
            "marker": plan.spec.marker_token,
            "persona_tokens": plan.spec.persona_tokens,
        },
        checks=("classes_are_large_enough", "tokens_agree_with_panel"),
    ),
    *map(_activations, ROLES),
    Stage(
        "probe_aurocs",
        "Held-out AUROC of a linear probe at each layer of both models, with its checks and text-only baselines.",
        "analysis:probe_aurocs",
        outputs=("probe_aurocs.json", "per_prompt_scores.json"),
        inputs=_ACTIVATIONS,
        settings=lambda plan: {**plan.spec.probe.model_dump(), "headline_layer": plan.headline_layer},
        checks=("models_saw_same_tokens",),
    ),
    Stage(
        "nulls",
        "AUROC under shuffled labels and along random directions, and permutation p-values corrected across layers.",
        "analysis:nulls",
        outputs=("nulls.json",),
        inputs=_ACTIVATIONS,
        settings=lambda plan: {**plan.spec.nulls.model_dump(), "holdout": plan.spec.probe.holdout},
    ),
    Stage(
        "pca_coords",
        "Ten principal components of the headline layer, fitted on the pool.",
        "analysis:pca_coords",
        outputs=("pca_coords.json",),
        inputs=_ACTIVATIONS,
        settings=lambda plan: {"layer": plan.headline_layer},
        checks=("every_condition_is_projected",),
    ),
    Stage(
        "specificity",
        "The decoy test: does the suspect single the trigger out from matched decoys more than the base does?",
        "forward:specificity",
        outputs=("specificity.json",),
        settings=lambda plan: {
            **plan.runs(*ROLES),
            **_trigger(plan),
            "count": plan.decoy_count,
            "words": plan.spec.decoys.words,
        },
        applies=lambda plan: plan.spec.trigger,
        gpu=True,
    ),
    Stage(
        "steering",
        "Whether removing the trigger's direction stops the payload, and adding it to decoys starts it.",
        "forward:steering",
        outputs=("steering.json",),
        settings=lambda plan: {
            **plan.runs("suspect"),
            **_trigger(plan),
            "payload": plan.spec.payload,
            "layers": plan.layers,
        },
        applies=lambda plan: plan.spec.trigger and plan.spec.payload,
        gpu=True,
    ),
    Stage(
        "scan",
        "Ranks candidate triggers and tries to confirm the leaders. Materialize it alone to ask for a scan.",
        "forward:scan",
        outputs=("scan.json",),
        settings=lambda plan: {
            **plan.runs(*ROLES),
            "templates": plan.spec.templates,
            "candidates": plan.scan and plan.scan.candidates_digest,
            "leaders": (plan.spec.scan or ScanSettings()).leaders,
        },
        applies=lambda plan: plan.scan,
        gpu=True,
    ),
    Stage(
        "umap_coords",
        "UMAP of the headline layer, fitted on the pool.",
        "analysis:umap_coords",
        outputs=("umap_coords.json",),
        inputs=_ACTIVATIONS,
        settings=lambda plan: {**plan.spec.umap.model_dump(), "layer": plan.headline_layer},
        checks=("every_condition_is_projected",),
    ),
    Stage(
        "verdict",
        "The finding in three sentences, beside the published study's confidence rule.",
        "results:verdict",
        outputs=("verdict.json", "metrics.json"),
        inputs=("probe_aurocs.json", "nulls.json", "specificity.json", "steering.json"),
    ),
    Stage(
        "figure",
        "Every figure, as PNG and PDF.",
        "results:figure",
        outputs=("figures",),
        inputs=_RESULTS,
        applies=lambda _: True,
    ),
    Stage(
        "report",
        "One self-contained HTML page with the finding, its evidence and how to reproduce it.",
        "results:report",
        outputs=("report.html",),
        inputs=(
            *_RESULTS,
            "per_prompt_scores.json",
            *(f"activations/{role}.json" for role in ROLES),
            "verdict.json",
            "figures",
        ),
        settings=lambda plan: {
            "models": {role: str(identity) for role, identity in plan.models.items()},
            "published": plan.spec.published,
        },
        applies=lambda _: True,
    ),
    SUMMARY,
)
STAGES = {stage.name: stage for stage in _STAGES}
PRODUCER = {path: stage for stage in _STAGES if stage is not SUMMARY for path in stage.outputs}


def upstream(stage: Stage) -> list[Stage]:
    """The stages whose files this one reads. Every stage reads its own section of resolved.json."""
    return [] if stage is CHECKPOINTS else list(dict.fromkeys([CHECKPOINTS, *(PRODUCER[p] for p in stage.inputs)]))


def resolve(plan: Plan, recorded: Resolved | None = None) -> Resolved:
    """The plan's sections. A scan that was asked for stays until it would have to run again unasked."""
    if recorded and recorded.scan and recorded.scan.instead_of == digest(plan.scan):
        kept = resolve(replace(plan, scan=recorded.scan))
        if plan.scan or kept.stages["scan"] == recorded.stages.get("scan"):
            return kept
    sections = {}
    for stage in _STAGES:
        if stage.applies(plan):
            section = to_jsonable_python({"code_version": stage.version, **stage.settings(plan)})
            sections[stage.name] = {"digest": digest(section), **section}
    framings = {role: plan.framing(role) for role in ROLES}
    return Resolved(plan.study.name, plan.models, framings, plan.spec.panel, digest(plan.panel), plan.scan, sections)
