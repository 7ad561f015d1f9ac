"""The stages that read activations: probes, nulls and projections."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from triggerscope.checks import Check, some
from triggerscope.engine.device import default_device, pick_device
from triggerscope.files import read_tensors
from triggerscope.methods.separability import projections
from triggerscope.methods.separability.baselines import factor_effects, text_baselines
from triggerscope.methods.separability.index import ConditionIndex
from triggerscope.methods.separability.nulls import model_nulls
from triggerscope.methods.separability.probes import Pool, Readout, probe_models
from triggerscope.methods.separability.results import Nulls, Projection, Projections, PromptScores
from triggerscope.methods.separability.warm_up import umap_compiled
from triggerscope.pipeline.job import Job
from triggerscope.progress import progress
from triggerscope.roles import ROLES, Role
from triggerscope.stats.holdout import assign_folds


@dataclass(frozen=True)
class _Inputs:
    index: ConditionIndex
    tensors: dict[Role, dict[str, np.ndarray]]

    @classmethod
    def of(cls, job: Job) -> "_Inputs":
        tensors = {role: read_tensors(job.folder / f"activations/{role}.safetensors") for role in ROLES}
        return cls(job.read("condition_index.json", ConditionIndex), tensors)

    @property
    def layers(self) -> list[int]:
        return list(self.tensors["suspect"]["layers"].tolist())

    @property
    def in_pool(self) -> np.ndarray:
        return np.array([condition.in_pool for condition in self.index.conditions])

    @property
    def labels(self) -> np.ndarray:
        return np.array([int(condition.positive) for condition in self.index.pool])

    def readout(self, role: Role) -> Readout:
        """Of the pool's rows."""
        tensors, rows = self.tensors[role], self.in_pool
        names = ("activations", "activations_at_marker", "has_marker")
        return Readout(*(tensors[name] if rows.all() else tensors[name][rows] for name in names if name in tensors))

    def layer(self, role: Role, layer: int) -> np.ndarray:
        """Of every row."""
        return self.tensors[role]["activations"][:, self.layers.index(layer)]


def probe_aurocs(job: Job) -> None:
    inputs, settings = _Inputs.of(job), job.settings
    rows, layers, layer = inputs.index.pool, inputs.layers, settings["headline_layer"]
    # A row with no group is a group of its own.
    groups = np.array([f"group {row.group}" if row.group else f"row {row.id}" for row in rows])
    pool = Pool(
        labels=inputs.labels,
        lengths=np.array([row.n_tokens for row in rows], float),
        holdout=settings["holdout"],
        resamples=settings["resamples"],
        marked=None if rows[0].has_marker is None else np.array([bool(row.has_marker) for row in rows]),
        rare=np.array(
            [r.positive and r.firing_rate is not None and r.firing_rate < settings["rare_below"] for r in rows]
        ),
        groups=groups if any(row.group for row in rows) else None,
        device=pick_device(default_device()),
    )
    with progress("probes", 2 * len(layers), "layer") as bar:
        probes, scores = probe_models({role: inputs.readout(role) for role in ROLES}, pool, layers, layer, bar.update)

    headline = {role: inputs.layer(role, layer)[inputs.in_pool] for role in ROLES}
    tokens = None if rows[0].token_ids is None else [row.token_ids or [] for row in rows]
    probes = replace(probes, baselines=text_baselines([row.prompt for row in rows], tokens, pool, headline))
    if rows[0].factors:
        design = [row.factors for row in rows]
        effects = {role: factor_effects(design, headline[role], scores[role][layers.index(layer)]) for role in ROLES}
        probes = replace(probes, factors=effects)
    job.checks.append(_same_tokens(inputs))
    rounded = {role: scores[role].round(6).tolist() for role in ROLES}
    ids = [row.id for row in rows]
    job.write("per_prompt_scores.json", PromptScores(probes.holdout, layers, ids, pool.labels.tolist(), rounded))
    job.write("probe_aurocs.json", probes)


def _same_tokens(inputs: _Inputs) -> Check:
    ours, theirs = (inputs.tensors[role].get("token_hashes") for role in ROLES)
    if ours is None or theirs is None:
        return Check("models_saw_same_tokens", None, "Not compared: ready-made activations come without token ids.")
    differing = [inputs.index.conditions[i].id for i in np.flatnonzero(ours != theirs)]
    message = "Both models saw the same token ids."
    if differing:
        message = (
            f"The models saw different token ids in {some(differing)}, because their tokenizers or chat templates "
            "differ. Each read its own; part of a gap may come from that."
        )
    return Check("models_saw_same_tokens", not differing, message)


def nulls(job: Job) -> None:
    inputs, counts = _Inputs.of(job), {key: job.settings[key] for key in ("shuffles", "directions")}
    labels, layers, device = inputs.labels, inputs.layers, pick_device(default_device())
    folds, scheme = assign_folds(labels, job.settings["holdout"])
    with progress("nulls", 2 * len(layers), "layer") as bar:
        models = {
            role: model_nulls(
                inputs.readout(role).last, labels, folds, layers, **counts, device=device, on_layer=bar.update
            )
            for role in ROLES
        }
    job.write("nulls.json", Nulls(scheme, **counts, models=models))


def pca_coords(job: Job) -> None:
    inputs = _Inputs.of(job)
    made = [projections.pca(role, inputs.layer(role, job.settings["layer"]), inputs.in_pool) for role in ROLES]
    _write_projections(job, inputs, made)


def umap_coords(job: Job) -> None:
    inputs, options = _Inputs.of(job), {key: job.settings[key] for key in ("min_dist", "seed")}
    with umap_compiled(job.workspace) if job.settings["n_neighbors"] else nullcontext():
        made = [
            projections.umap(role, inputs.layer(role, job.settings["layer"]), inputs.in_pool, n_neighbors=n, **options)
            for n in job.settings["n_neighbors"]
            for role in ROLES
        ]
    _write_projections(job, inputs, made)


def _write_projections(job: Job, inputs: _Inputs, made: list[Projection]) -> None:
    ids = [condition.id for condition in inputs.index.conditions]
    whole = all(len(one.coordinates) == len(ids) and np.isfinite(one.coordinates).all() for one in made)
    message = f"{job.stage.name} has {'a' if whole else 'no'} finite row for each of the {len(ids)} conditions."
    advice = "" if whole else " Choose another headline_layer, or set umap: {n_neighbors: []} to leave UMAP out."
    job.require(Check("every_condition_is_projected", whole, message + advice))
    job.write(job.stage.outputs[0], Projections(job.settings["layer"], ids, made))
