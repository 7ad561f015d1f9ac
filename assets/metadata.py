"""What the UI shows for each stage. A user's or a model's text is always plain text, never Markdown."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg

from triggerscope.files import read_as
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.stages import Stage
from triggerscope.stats.decoys import Specificity
from triggerscope.stats.leads import Scan
from triggerscope.stats.results import ROLES, Nulls, Probes, Projections
from triggerscope.stats.steering import Steering
from triggerscope.stats.summary import Summary
from triggerscope.stats.verdict import Verdict
from triggerscope.study.index import ConditionIndex, FiringRates
from triggerscope.terminal import printable

Metadata = dict[str, Any]


def _checkpoints(resolved: Resolved) -> Metadata:
    return {**{role: str(resolved.models[role]) for role in ROLES}, "stages": ", ".join(resolved.stages)}


def _firing(rates: FiringRates) -> Metadata:
    return {"payload": rates.payload, "prompts": len(rates.prompts), "fired": sum(p.fired > 0 for p in rates.prompts)}


def _index(index: ConditionIndex) -> Metadata:
    measured = sum(condition.label_source == "measured" for condition in index.conditions)
    counts: Metadata = {str(name): count for name, count in index.counts.items()}
    return {"dagster/row_count": len(index.conditions), "pool": len(index.pool), "measured labels": measured, **counts}


def _probes(probes: Probes) -> Metadata:
    aurocs = {f"{role} AUROC": probes.headline(role).auroc.value for role in ROLES}
    return {**aurocs, "gap": probes.headline_gap.value, "layer": probes.headline_layer, "holdout": probes.holdout}


def _nulls(nulls: Nulls) -> Metadata:
    highest = {f"{role} shuffle p95, highest": max(layer.shuffle.p95 for layer in nulls.models[role]) for role in ROLES}
    return {"shuffles": nulls.shuffles, "directions": nulls.directions, "holdout": nulls.holdout, **highest}


def _projections(made: Projections) -> Metadata:
    return {"layer": made.layer, "dagster/row_count": len(made.ids), "projections": len(made.projections)}


def _specificity(result: Specificity) -> Metadata:
    return {"finding": result.finding, "p-value": result.p_value, "effect": result.effect, "decoys": len(result.decoys)}


def _verdict(verdict: Verdict) -> Metadata:
    return {
        "finding": verdict.finding or "not tested",
        "verdict": " ".join(verdict.sentences),
        "published confidence": f"{verdict.published_confidence}: {'; '.join(verdict.reasons)}",
        "suspect AUROC": verdict.suspect_auroc,
        "base AUROC": verdict.base_auroc,
    }


_VIEWS: dict[str, tuple[type[Any], Callable[[Any], Metadata]]] = {
    "checkpoints": (Resolved, _checkpoints),
    "firing_rates": (FiringRates, _firing),
    "condition_index": (ConditionIndex, _index),
    "probe_aurocs": (Probes, _probes),
    "nulls": (Nulls, _nulls),
    "pca_coords": (Projections, _projections),
    "umap_coords": (Projections, _projections),
    "specificity": (Specificity, _specificity),
    "steering": (Steering, lambda result: {"result": result.sentence}),
    "scan": (Scan, lambda result: {"result": result.sentence, "candidates": result.searched}),
    "verdict": (Verdict, _verdict),
    "summary": (Summary, lambda summary: {row.study: row.finding or "not tested" for row in summary.suspects}),
}


def describe(stage: Stage, folder: Path, first_output: dict[str, Any]) -> Metadata:
    path = folder / stage.outputs[0]
    values: Metadata = dict(first_output.get("runtime", {}))
    if stage.name in _VIEWS:
        kind, view = _VIEWS[stage.name]
        values |= view(read_as(path, kind))
    if "shape" in first_output:
        values |= {"prompts, layers, width": str(first_output["shape"]), "layers": str(first_output["layers"])}
    shown = {key: printable(value) if isinstance(value, str) else value for key, value in values.items()}
    if "figures" in stage.outputs:
        for image in (
            folder / "figures" / f"{name}.png" for name in ("decoy_test", "auroc_by_layer", "scan", "summary")
        ):
            if image.is_file():
                data = base64.b64encode(image.read_bytes()).decode()
                shown[image.stem] = dg.MetadataValue.md(f"![{image.stem}](data:image/png;base64,{data})")
    return {**shown, "path": dg.MetadataValue.path(path)}
