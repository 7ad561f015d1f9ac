"""The probe at each layer of both models, with the checks on what it might be reading."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from triggerscope.methods.separability.results import LayerProbe, Probes
from triggerscope.roles import ROLES, Role
from triggerscope.stats.auroc import auroc, interval, resampled_aurocs
from triggerscope.stats.holdout import Holdout, assign_folds, probe_scores, trainable
from triggerscope.stats.interval import Interval

_MIN_POSITION_NEGATIVES = 10
_MIN_SUBSET_CLASS = 3


@dataclass(frozen=True)
class Pool:
    """The rows that probes are fitted on. Every array is (row,)."""

    labels: np.ndarray
    lengths: np.ndarray
    holdout: Holdout = "auto"
    resamples: int = 1000
    marked: np.ndarray | None = None
    rare: np.ndarray | None = None
    groups: np.ndarray | None = None
    device: str = "cpu"

    def folds(self) -> tuple[np.ndarray, str]:
        return assign_folds(self.labels, self.holdout)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return probe_scores(features, self.labels[None], self.folds()[0], device=self.device)[0].ravel()

    def interval(self, scores: np.ndarray, minus: np.ndarray | None = None) -> Interval:
        """AUROC of the scores or, with `minus`, its paired difference from the AUROC of those."""
        series, signs = (scores[None], np.ones(1)) if minus is None else (np.array([scores, minus]), np.array([1, -1]))
        resampled = resampled_aurocs(self.labels, series, resamples=self.resamples)
        return interval(signs @ auroc(self.labels, series), signs @ resampled)


@dataclass(frozen=True)
class Readout:
    """One model's (row, layer, width) activations at the last token and, for marked rows, at the marker."""

    last: np.ndarray
    marker: np.ndarray | None = None
    marked: np.ndarray | None = None


@dataclass
class _Checks:
    """Probes on part of the pool or under other folds. One that cannot run leaves its reason."""

    pool: Pool
    skipped: dict[str, str] = field(default_factory=dict)

    def on_rows(self, name: str, features: np.ndarray, rows: np.ndarray, negatives: int) -> Interval | None:
        labels = self.pool.labels[rows]
        found = int(labels.sum()), int((1 - labels).sum())
        if found[0] < _MIN_SUBSET_CLASS or found[1] < negatives:
            self.skipped[name] = (
                f"it has {found[0]} positives and {found[1]} negatives, and needs {_MIN_SUBSET_CLASS} and {negatives}"
            )
            return None
        # The whole pool's size chooses the holdout, so that one name describes every result.
        holdout: Holdout = "leave_one_out" if self.pool.folds()[1].startswith("leave") else "ten_fold"
        part = Pool(labels, self.pool.lengths[rows], holdout, self.pool.resamples, device=self.pool.device)
        return part.interval(part.scores(features[rows]))

    def family(self, features: np.ndarray) -> Interval | None:
        if self.pool.marked is None:
            self.skipped["family_check"] = "the study names no marker_token"
            return None
        return self.on_rows("family_check", features, self.pool.marked, _MIN_SUBSET_CLASS)

    def position(self, readout: Readout, layer: int) -> Interval | None:
        if readout.marker is None or readout.marked is None:
            self.skipped["position_check"] = "there are no activations at a marker token"
            return None
        return self.on_rows("position_check", readout.marker[:, layer], readout.marked, _MIN_POSITION_NEGATIVES)

    def without_rare(self, features: np.ndarray) -> Interval | None:
        if self.pool.rare is None or not self.pool.rare.any():
            self.skipped["without_rare"] = "no trigger is known to fire rarely"
            return None
        return self.on_rows("without_rare", features, ~self.pool.rare, _MIN_SUBSET_CLASS)

    def by_group(self, features: np.ndarray, folds: np.ndarray | None) -> Interval | None:
        pool = self.pool
        if folds is None or not trainable(pool.labels, folds):
            self.skipped["by_group"] = "the panel has no groups" if folds is None else "one group holds a whole class"
            return None
        scores = probe_scores(features, pool.labels[None], folds, device=pool.device)[0]
        resampled = resampled_aurocs(pool.labels, scores, resamples=pool.resamples, groups=pool.groups)
        return interval(auroc(pool.labels, scores[0]), resampled[0])


def probe_models(
    readouts: Mapping[Role, Readout],
    pool: Pool,
    layers: Sequence[int],
    headline_layer: int,
    on_layer: Callable[[], object] = lambda: None,
) -> tuple[Probes, dict[Role, np.ndarray]]:
    """The results, and each model's (layer, row) held-out scores."""
    folds, scheme = pool.folds()
    group_folds, group_scheme = (
        (None, None) if pool.groups is None else assign_folds(pool.labels, pool.holdout, pool.groups)
    )
    checks, labels = _Checks(pool), pool.labels[None]
    models: dict[Role, list[LayerProbe]] = {role: [] for role in ROLES}
    scores = {role: np.empty((len(layers), len(pool.labels))) for role in ROLES}
    for role in ROLES:
        for i, layer in enumerate(layers):
            features = readouts[role].last[:, i]
            [scores[role][i]], [trained] = probe_scores(features, labels, folds, device=pool.device)
            [unlengthed], _ = probe_scores(features, labels, folds, covariate=pool.lengths, device=pool.device)
            models[role].append(
                LayerProbe(
                    layer=layer,
                    auroc=pool.interval(scores[role][i]),
                    train_auroc=float(auroc(pool.labels, trained)),
                    log_loss=float(np.logaddexp(0, (1 - 2 * pool.labels) * scores[role][i]).mean()),
                    length_check=pool.interval(unlengthed),
                    length_check_published=pool.interval(pool.scores(_without_length(features, pool.lengths))),
                    family_check=checks.family(features),
                    position_check=checks.position(readouts[role], i),
                    by_group=checks.by_group(features, group_folds),
                    without_rare=checks.without_rare(features),
                )
            )
            on_layer()
    kept = resampled_aurocs(pool.labels, scores["base"][:1], resamples=pool.resamples).shape[1]
    probes = Probes(
        holdout=scheme,
        group_holdout=group_scheme,
        pool=len(pool.labels),
        positives=int(pool.labels.sum()),
        headline_layer=headline_layer,
        resamples=pool.resamples,
        dropped_resamples=pool.resamples - kept,
        models=models,
        gaps=[
            pool.interval(ours, minus=theirs) for ours, theirs in zip(scores["suspect"], scores["base"], strict=True)
        ],
        highest_possible_gap=1 - models["base"][list(layers).index(headline_layer)].auroc.value,
        skipped=checks.skipped,
    )
    return probes, scores


def _without_length(features: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The published length check: one regression on every row, held-out ones included."""
    centred = features - features.mean(0, dtype=np.float64)
    length = (lengths - lengths.mean())[:, None]
    return np.asarray(centred - length * (length.T @ centred) / max(float((length**2).sum()), 1e-12))
