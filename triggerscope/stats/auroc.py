"""AUROC, with ties counted as halves, and its percentile bootstrap."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from triggerscope.errors import InputError
from triggerscope.stats.interval import Interval

_CELLS = 4_000_000


def auroc(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, along the last axis. Other axes broadcast."""
    positives = labels.sum(-1)
    rank_sum = (rankdata(scores, axis=-1) * labels).sum(-1)
    return np.asarray((rank_sum - positives * (positives + 1) / 2) / (positives * (labels.shape[-1] - positives)))


def resampled_aurocs(
    labels: np.ndarray, scores: np.ndarray, *, resamples: int, seed: int = 42, groups: np.ndarray | None = None
) -> np.ndarray:
    """(series, resample) AUROCs of (series, row) scores, every series on the same resamples.

    A resample draws rows, or whole groups, with replacement. One that has a single class is dropped.
    """
    units = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    count = int(units.max()) + 1
    rng = np.random.default_rng(seed)
    is_positive = labels == 1
    parts = []
    step = max(1, _CELLS // len(labels))
    for start in range(0, resamples, step):
        drawn = rng.integers(0, count, (min(step, resamples - start), count))
        offsets = count * np.arange(len(drawn))[:, None]
        copies = np.bincount((drawn + offsets).ravel(), minlength=drawn.size).reshape(drawn.shape)[:, units]
        positive, negative = copies[:, is_positive], copies[:, ~is_positive]
        pairs = positive.sum(1) * negative.sum(1)
        wins = np.array([_wins(series[is_positive], series[~is_positive], positive, negative) for series in scores])
        parts.append(wins[:, pairs > 0] / pairs[pairs > 0])
    return np.concatenate(parts, 1)


def _wins(high: np.ndarray, low: np.ndarray, high_copies: np.ndarray, low_copies: np.ndarray) -> np.ndarray:
    """In each resample, how many (high, low) pairs are in that order."""
    order = np.argsort(low)
    below = np.pad(low_copies[:, order].cumsum(1), ((0, 0), (1, 0)))
    under, up_to = np.searchsorted(low[order], high, "left"), np.searchsorted(low[order], high, "right")
    return np.asarray((high_copies * (below[:, under] + below[:, up_to])).sum(1) / 2)


def interval(value: float | np.ndarray, resampled: np.ndarray) -> Interval:
    """A value with the 2.5 and 97.5 percentiles of its resamples."""
    if not resampled.size:
        raise InputError("Every resample had a single class. Use more resamples or more rows of the smaller class.")
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Interval(float(value), float(low), float(high))


def auroc_interval(
    labels: ArrayLike, scores: ArrayLike, *, resamples: int = 1000, seed: int = 42, groups: ArrayLike | None = None
) -> tuple[float, float, float]:
    """AUROC, and the 2.5 and 97.5 percentiles of its bootstrap over rows, or over `groups`."""
    truth, values = np.asarray(labels), np.asarray(scores, dtype=np.float64)
    units = None if groups is None else np.asarray(groups)
    if truth.ndim != 1 or truth.shape != values.shape or (units is not None and units.shape != truth.shape):
        raise InputError(f"labels, scores and groups must all be (row,), not {truth.shape} and {values.shape}.")
    if set(truth.tolist()) != {0, 1}:
        raise InputError("labels must be 0 or 1, with both present.")
    if not np.isfinite(values).all() or resamples < 1:
        raise InputError("scores must be finite, and resamples 1 or more.")
    resampled = resampled_aurocs(truth, values[None], resamples=resamples, seed=seed, groups=units)
    result = interval(auroc(truth, values), resampled[0])
    return result.value, result.low, result.high
