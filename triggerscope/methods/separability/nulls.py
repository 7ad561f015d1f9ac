"""What AUROC looks like when there is nothing to find: shuffled labels, and random directions."""

from collections.abc import Callable, Sequence

import numpy as np

from triggerscope.methods.separability.results import LayerNulls, Null
from triggerscope.stats.auroc import auroc
from triggerscope.stats.holdout import probe_scores

_SEED = 42
_CELLS = 2_500_000


def model_nulls(
    activations: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    layers: Sequence[int],
    *,
    shuffles: int,
    directions: int,
    device: str = "cpu",
    on_layer: Callable[[], object] = lambda: None,
) -> list[LayerNulls]:
    """Both nulls at each layer of (row, layer, width) activations.

    Every layer and model sees the same shuffles, so a shuffle's best layer gives the p-value that
    is corrected for having looked at all of them.
    """
    rng = np.random.default_rng(_SEED)
    labelings = np.array([labels, *(rng.permutation(labels) for _ in range(shuffles))], dtype=np.int8)
    parts = np.array_split(labelings, -(-labelings.size // _CELLS))
    probed = np.empty((len(layers), len(labelings)))
    for i in range(len(layers)):
        probed[i] = np.concatenate(
            [auroc(part, probe_scores(activations[:, i], part, folds, device=device)[0]) for part in parts]
        )
        on_layer()
    best = probed.max(0)
    return [
        LayerNulls(
            layer=layer,
            shuffle=_summary(probed[i, 1:]),
            direction=_summary(_direction_aurocs(activations[:, i], labels, directions)),
            p_value=float((1 + (probed[i, 1:] >= probed[i, 0]).sum()) / len(labelings)),
            p_value_across_layers=float((1 + (best[1:] >= probed[i, 0]).sum()) / len(labelings)),
        )
        for i, layer in enumerate(layers)
    ]


def _direction_aurocs(activations: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    # A direction's length changes no rank, so Gaussian vectors serve as unit ones.
    rng = np.random.default_rng(_SEED)
    step = max(1, _CELLS // max(activations.shape))
    sizes = [min(step, count - start) for start in range(0, count, step)]
    return np.concatenate(
        [auroc(labels, rng.standard_normal((n, activations.shape[1])) @ activations.T) for n in sizes]
    )


def _summary(aurocs: np.ndarray) -> Null:
    p5, p50, p95 = np.percentile(aurocs, [5, 50, 95]).tolist()
    return Null(p5, p50, p95, aurocs.round(6).tolist())
