"""Held-out probe scores: who is held out with whom, and the fits that score them."""

import warnings
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from triggerscope.errors import InputError
from triggerscope.stats.basis import fold_features
from triggerscope.stats.solver import LAST_STEP, Start, fit, inverse_hessians

Holdout = Literal["auto", "leave_one_out", "ten_fold"]

LEAVE_ONE_OUT_ROWS = 256
_FOLDS = 10
# Fits are solved a few at a time, so that the working arrays stay in the processor's cache.
_CPU_CELLS = 300_000
_GPU_CELLS = 30_000_000
# Numbers held at once in the folds' features, and in one Hessian, to bound the memory taken.
_FEATURE_CELLS = 2_000_000
_HESSIAN_CELLS = 2_000_000
# The last change in a score at which a fit that only starts others is close enough.
_ROUGH_STEP = 0.05
# Folds × labelings × rows below which a CPU is done before a card has started.
_GPU_WORTH_IT = 200_000


def assign_folds(labels: np.ndarray, holdout: Holdout, groups: ArrayLike | None = None) -> tuple[np.ndarray, str]:
    """Each row's fold, and the scheme's name. Rows of one group are never split."""
    units = np.arange(len(labels)) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    if holdout == "auto":
        holdout = "leave_one_out" if len(labels) <= LEAVE_ONE_OUT_ROWS else "ten_fold"
    if holdout == "leave_one_out" or units.max() < _FOLDS:
        return units, "leave one prompt out" if groups is None else "leave one group out"

    from sklearn.model_selection import StratifiedGroupKFold

    folds = np.empty(len(labels), int)
    if groups is None:
        # Dealing the rows out class by class stratifies them, however small a class is.
        shuffled = np.random.default_rng(0).permutation(len(labels))
        folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = units % _FOLDS
        return folds, "stratified 10-fold"
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for fold, (_, held) in enumerate(StratifiedGroupKFold(_FOLDS).split(labels, labels, units)):
            folds[held] = fold
    return folds, "grouped 10-fold"


def trainable(labels: np.ndarray, folds: np.ndarray) -> bool:
    """Whether every fold leaves both classes to train on."""
    return all(len(np.unique(folds[labels == side])) > 1 for side in (0, 1))


def probe_scores(
    activations: np.ndarray,
    labelings: np.ndarray,
    folds: np.ndarray,
    *,
    covariate: np.ndarray | None = None,
    device: str = "cpu",
) -> tuple[np.ndarray, np.ndarray]:
    """(labeling, row) scores twice: held out, and from one fit on every row, which is rough if there are several."""
    names = np.unique(folds)
    # Apple's GPUs have no fp64, and a small problem is solved before it reaches a card.
    if not device.startswith("cuda") or len(names) * labelings.size < _GPU_WORTH_IT:
        device = "cpu"

    def tensor(array: Any) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float64, device=device)

    values, labels = tensor(activations), tensor(labelings)
    values -= values.median(0).values
    length = None if covariate is None else tensor(covariate)
    everyone = torch.ones_like(labels[:1])
    [all_rows] = fold_features(values, everyone, length)
    [coefficients] = fit(all_rows[None], everyone, labels, last_step=LAST_STEP if len(labels) == 1 else _ROUGH_STEP)
    whole, rank = coefficients @ all_rows.T, all_rows.shape[1]
    # A Hessian for each labeling pays where folds outnumber labelings, or differ by only a row or two.
    shared = (len(names) > _FOLDS or len(labels) == 1) and rank**2 <= _HESSIAN_CELLS

    # The last Hessians are kept, so that one labeling's is worked out once.
    @lru_cache(1)
    def start(first: int, stop: int) -> Start:
        fitted = coefficients[first:stop]
        return Start(fitted, inverse_hessians(all_rows, labels[first:stop], fitted) if shared else None)

    held_out = torch.zeros_like(labels)
    room = (_CPU_CELLS if device == "cpu" else _GPU_CELLS) // len(values)
    for some in np.array_split(names, min(len(names), -(-len(names) * len(values) * rank // _FEATURE_CELLS))):
        train = tensor(folds != some[:, None])
        features = fold_features(values, train, length)
        step = max(1, room // len(some)) if shared else len(labels)
        for first in range(0, len(labels), step):
            part = slice(first, min(first + step, len(labels)))
            fitted = fit(features, train, labels[part], start(part.start, part.stop))
            held_out[part] += (fitted @ features.mT).mul_(1 - train[:, None]).sum(0)
    # Where features say nothing, scores are rounding noise that follows the label, and must tie instead.
    return held_out.round(decimals=10).cpu().numpy(), whole.round(decimals=10).cpu().numpy()


def heldout_scores(
    activations: ArrayLike,
    labels: ArrayLike,
    *,
    holdout: Holdout = "leave_one_out",
    groups: ArrayLike | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """Each row's decision score from a probe that was fitted without it.

    `activations` is (row, width). `labels` is (row,) or (labeling, row), of 0 and 1, and the result
    has its shape. The probe is L2 logistic regression with C = 1 and an unpenalised intercept;
    standard scaling and balanced class weights come from the training rows. Ten folds are
    stratified on the first labeling. With `groups`, a group's rows are held out together.
    """
    values, given = np.asarray(activations, dtype=np.float64), np.asarray(labels)
    labelings = np.atleast_2d(given)
    if values.ndim != 2 or not values.size or labelings.ndim != 2 or labelings.shape[1] != len(values):
        raise InputError(
            f"activations must be (row, width) and labels (row,) or (labeling, row), not {values.shape} "
            f"and {given.shape}."
        )
    if groups is not None and np.shape(groups) != (len(values),):
        raise InputError(f"groups must have shape ({len(values)},), not {np.shape(groups)}.")
    if holdout not in ("auto", "leave_one_out", "ten_fold"):
        raise InputError(f"holdout {holdout!r} is not one of auto, leave_one_out, ten_fold.")
    if not np.isfinite(values).all():
        raise InputError(f"activations, row {np.argmin(np.isfinite(values).all(1))}: not every value is finite.")
    if not np.isin(labelings, (0, 1)).all():
        raise InputError("labels must be 0 or 1.")
    folds, _ = assign_folds(labelings[0], holdout, groups)
    if not all(trainable(labeling, folds) for labeling in labelings):
        raise InputError("Each class needs rows in two folds or more, so that every fold can train on both.")
    return probe_scores(values, labelings, folds, device=device)[0].reshape(given.shape)
