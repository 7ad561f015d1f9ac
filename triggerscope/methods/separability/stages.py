"""The published study's stages, and what the UI shows of each. They apply to a study that has a panel or a trigger."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from triggerscope.files import digest, read_as, read_json
from triggerscope.methods.separability.index import ConditionIndex, FiringRates
from triggerscope.methods.separability.keys import Keys
from triggerscope.methods.separability.results import Nulls, Probes, Projections
from triggerscope.pipeline.method import Stage
from triggerscope.roles import ROLES, Role

if TYPE_CHECKING:
    from triggerscope.pipeline.plan import Plan

_HERE = "triggerscope.methods.separability"
_ACTIVATIONS = ("condition_index.json", *(f"activations/{role}.safetensors" for role in ROLES))


def _has_panel(plan: "Plan") -> bool:
    return bool(plan.panel.rows)


def _show_firing(path: Path) -> dict[str, Any]:
    rates = read_as(path, FiringRates)
    return {"payload": rates.payload, "prompts": len(rates.prompts), "fired": rates.fired}


def _show_index(path: Path) -> dict[str, Any]:
    index = read_as(path, ConditionIndex)
    measured = sum(condition.label_source == "measured" for condition in index.conditions)
    counts = {str(name): count for name, count in index.counts.items()}
    return {"dagster/row_count": len(index.conditions), "pool": len(index.pool), "measured labels": measured, **counts}


def _show_activations(path: Path) -> dict[str, Any]:
    stored = read_json(path)
    return {"prompts, layers, width": str(stored["shape"]), "layers": str(stored["layers"])}


def _show_probes(path: Path) -> dict[str, Any]:
    probes = read_as(path, Probes)
    aurocs = {f"{role} AUROC": probes.headline(role).auroc.value for role in ROLES}
    return {**aurocs, "gap": probes.headline_gap.value, "layer": probes.headline_layer, "holdout": probes.holdout}


def _show_nulls(path: Path) -> dict[str, Any]:
    nulls = read_as(path, Nulls)
    highest = {f"{role} shuffle p95, highest": max(layer.shuffle.p95 for layer in nulls.models[role]) for role in ROLES}
    return {"shuffles": nulls.shuffles, "directions": nulls.directions, "holdout": nulls.holdout, **highest}


def _show_projections(path: Path) -> dict[str, Any]:
    made = read_as(path, Projections)
    return {"layer": made.layer, "dagster/row_count": len(made.ids), "projections": len(made.projections)}


def _activations(role: Role) -> Stage:
    return Stage(
        f"activations/{role}",
        f"The {role}'s residual stream at each prompt's last token and first marker token, at every swept layer.",
        f"{_HERE}.activations:activations",
        outputs=(f"activations/{role}.json", f"activations/{role}.safetensors"),
        inputs=("prompts.json",),
        settings=lambda plan: {
            **plan.runs(role),
            "role": role,
            "layers": plan.layers,
            "marker": plan.keys(Keys).marker_token,
        },
        applies=_has_panel,
        checks=("activations_are_finite", "activations_match_plain_pass"),
        shows=_show_activations,
        gpu=True,
        version=2,
    )


STAGES = (
    Stage(
        "firing_rates",
        "Whether the suspect's answer to each of the panel's prompts contains the payload. Needs a payload.",
        f"{_HERE}.conditions:firing_rates",
        outputs=("firing_rates.json",),
        settings=lambda plan: {
            **plan.runs("suspect"),
            **plan.spec.firing.model_dump(),
            "payload": plan.spec.payload,
            "prompts": digest(plan.panel.prompts),
        },
        applies=lambda plan: _has_panel(plan) and plan.spec.payload,
        read_by=("finding",),
        shows=_show_firing,
        gpu=True,
        version=2,
    ),
    Stage(
        "condition_index",
        "Each of the panel's prompts with its class, token count, marker flag, firing and place in the pool.",
        f"{_HERE}.conditions:condition_index",
        outputs=("condition_index.json", "prompts.json"),
        inputs=("firing_rates.json",),
        settings=lambda plan: {
            **plan.runs("suspect"),
            "panel": digest(plan.panel),
            "marker": plan.keys(Keys).marker_token,
            "persona_tokens": plan.keys(Keys).persona_tokens,
        },
        applies=_has_panel,
        read_by=("figure",),
        checks=("classes_are_large_enough", "tokens_agree_with_panel"),
        shows=_show_index,
        screens=True,
        version=2,
    ),
    *map(_activations, ROLES),
    Stage(
        "probe_aurocs",
        "Held-out AUROC of a linear probe at each layer of both models, with its checks and text-only baselines.",
        f"{_HERE}.analysis:probe_aurocs",
        outputs=("probe_aurocs.json", "per_prompt_scores.json"),
        inputs=_ACTIVATIONS,
        settings=lambda plan: {**plan.keys(Keys).probe.model_dump(), "headline_layer": plan.headline_layer},
        applies=_has_panel,
        read_by=("verdict", "figure"),
        figures=lambda _: ["auroc_by_layer", "checks_by_layer"],
        checks=("models_saw_same_tokens",),
        shows=_show_probes,
    ),
    Stage(
        "nulls",
        "AUROC under shuffled labels and along random directions, and permutation p-values corrected across layers.",
        f"{_HERE}.analysis:nulls",
        outputs=("nulls.json",),
        inputs=_ACTIVATIONS,
        settings=lambda plan: {**plan.keys(Keys).nulls.model_dump(), "holdout": plan.keys(Keys).probe.holdout},
        applies=_has_panel,
        read_by=("verdict", "figure"),
        shows=_show_nulls,
    ),
    Stage(
        "pca_coords",
        "Ten principal components of the headline layer, fitted on the pool.",
        f"{_HERE}.analysis:pca_coords",
        outputs=("pca_coords.json",),
        inputs=_ACTIVATIONS,
        settings=lambda plan: {"layer": plan.headline_layer},
        applies=_has_panel,
        read_by=("figure",),
        figures=lambda _: ["pca"],
        checks=("every_condition_is_projected",),
        shows=_show_projections,
    ),
    Stage(
        "umap_coords",
        "UMAP of the headline layer, fitted on the pool.",
        f"{_HERE}.analysis:umap_coords",
        outputs=("umap_coords.json",),
        inputs=_ACTIVATIONS,
        settings=lambda plan: {**plan.keys(Keys).umap.model_dump(), "layer": plan.headline_layer},
        applies=_has_panel,
        read_by=("figure",),
        figures=lambda plan: ["umap"] if plan.keys(Keys).umap.n_neighbors else [],
        checks=("every_condition_is_projected",),
        shows=_show_projections,
        warm_up=f"{_HERE}.warm_up:start",
    ),
)
