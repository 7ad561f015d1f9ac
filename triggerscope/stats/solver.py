"""L2 logistic regression for many folds and many labelings at once, solved to convergence.

Each fit minimises  |w|²/2 + Σ weight · logloss(label, features · w + intercept)  over its training
rows, and all labelings of a fold are columns of one matrix product. Newton's method takes its
gradient in fp64 and finds its step by conjugate gradients in fp32: rounding then slows convergence
a little, but does not move the point converged to.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from triggerscope.errors import RunError
from triggerscope.stats.basis import principal_axes

# The change in a score under which a fit has converged. It keeps scores within 1e-4 of the exact fit.
LAST_STEP = 4e-5
# The relative error allowed in one Newton step. A more exact step costs more than it saves.
_STEP_ACCURACY = 0.1
# Limits on Newton steps, and on conjugate-gradient steps within one, that only extreme values reach.
_MOST_STEPS = 200
_MOST_INNER_STEPS = 500
# The logistic curvature changes by at most e^m over a step that moves scores by m, so such a
# Newton step always lowers the objective while m is below 1.79.
_SAFE_STEP = 1.7
_TINY = 1e-30


@dataclass(frozen=True)
class Start:
    """A fit on nearly the same rows: its (labeling, rank + 1) coefficients, and each labeling's inverse Hessian."""

    coefficients: Tensor
    inverses: Tensor | None = None


def inverse_hessians(features: Tensor, labels: Tensor, coefficients: Tensor) -> Tensor:
    """(labeling, rank + 1, rank + 1), for fits on every row of (row, rank + 1) features."""
    chance = (coefficients @ features.T).sigmoid()
    curvature = _weights(torch.ones_like(labels[:1]), labels)[0] * chance * (1 - chance)
    hessians = (features.T * curvature[:, None]) @ features + (_penalty(features) + 1e-9).diag()
    return torch.cholesky_inverse(torch.linalg.cholesky(hessians)).float().contiguous()


def fit(
    features: Tensor, train: Tensor, labels: Tensor, start: Start | None = None, last_step: float = LAST_STEP
) -> Tensor:
    """Coefficients (fold, labeling, rank + 1).

    `features` is (fold, row, rank + 1) with the intercept's ones last; `train` is a (fold, row) mask
    and `labels` is (labeling, row), both of 0 and 1. A fit whose training rows have one class is all 0.
    A fold is done after a step that moves no score by `last_step`.

    The start's inverse Hessians precondition folds that differ from it by a row or two. Without
    them, each fold is rotated so that its columns are orthogonal, where a diagonal does that well.
    """
    weights = _weights(train, labels)
    coefficients = features.new_zeros(len(features), len(labels), features.shape[2])
    if start:
        coefficients += start.coefficients * weights.any(2, keepdim=True)
        if start.inverses is not None:
            return _newton(features, train, labels, weights, coefficients, start.inverses, last_step)
    axes = principal_axes(features, train)
    return _newton(features @ axes, train, labels, weights, coefficients @ axes, None, last_step) @ axes.mT


def _penalty(features: Tensor) -> Tensor:
    return (torch.arange(features.shape[-1], device=features.device) < features.shape[-1] - 1).to(features.dtype)


def _weights(train: Tensor, labels: Tensor) -> Tensor:
    """(fold, labeling, row) weights that balance the classes of the training rows."""
    rows = train.sum(1)[:, None, None]
    positives = (train @ labels.T)[..., None]
    both = (positives > 0) & (positives < rows)
    positive, negative = (both * rows / (2 * count).clamp(min=1) for count in (positives, rows - positives))
    return torch.where(labels > 0, positive, negative).mul_(train[:, None])


def _newton(
    features: Tensor,
    train: Tensor,
    labels: Tensor,
    weights: Tensor,
    coefficients: Tensor,
    inverses: Tensor | None,
    last_step: float,
) -> Tensor:
    penalty, seen = _penalty(features), features * train[..., None]
    seen32, penalty32 = seen.float(), penalty.float()
    solved, open_folds = torch.empty_like(coefficients), torch.arange(len(features), device=features.device)
    scores = coefficients @ features.mT
    for _ in range(_MOST_STEPS):
        chance = scores.sigmoid()
        descent = torch.baddbmm(coefficients * penalty, (labels - chance).mul_(weights), seen, beta=-1).float()
        curvature = chance.addcmul_(chance, chance, value=-1).mul_(weights).float()
        precondition = _preconditioner(seen32, penalty32, curvature, inverses)
        step = _newton_step(seen32, penalty32, curvature, descent, precondition).double()
        change = step @ features.mT
        # A held-out outlier can have a score too large to settle to a fixed number of decimals.
        moving = change.abs().sub_(scores.abs(), alpha=1e-9).amax((1, 2))
        if moving.max() > _SAFE_STEP:
            length = _step_length(coefficients, step, penalty, scores, change, labels, weights)
            step *= length
            change *= length
        coefficients += step
        scores += change
        if not (going := moving >= last_step).all():
            solved[open_folds] = coefficients
            if not going.any():
                return solved
            open_folds, features, seen, seen32, weights, coefficients, scores = (
                tensor[going] for tensor in (open_folds, features, seen, seen32, weights, coefficients, scores)
            )
    raise RunError("A probe did not converge. Check the activations for extreme values.")


def _preconditioner(
    features: Tensor, penalty: Tensor, curvature: Tensor, inverses: Tensor | None
) -> Callable[[Tensor], Tensor]:
    if inverses is not None:
        return lambda residual: (residual.transpose(0, 1) @ inverses).transpose(0, 1).contiguous()
    return (curvature @ features.square()).add_(penalty + 1e-12).reciprocal_().mul


def _newton_step(
    features: Tensor, penalty: Tensor, curvature: Tensor, descent: Tensor, precondition: Callable[[Tensor], Tensor]
) -> Tensor:
    """Solves (penalty + featuresᵀ · curvature · features) · step = descent by preconditioned CG."""
    # Each right-hand side is scaled to one, so that fits that have converged stay in fp32's range.
    size = descent.abs().amax(2, keepdim=True).add_(_TINY)
    residual = descent / size
    step = torch.zeros_like(residual)
    direction = precondition(residual)
    energy = (residual * direction).sum(2, keepdim=True)
    # Fits far ahead of the slowest need no more than its absolute accuracy.
    enough = (energy * size.square()).max() * _STEP_ACCURACY**2 / size.square().clamp(min=_TINY)
    enough = torch.minimum(enough, energy * 0.25)
    for _ in range(_MOST_INNER_STEPS):
        image = (direction * penalty).baddbmm_((direction @ features.mT).mul_(curvature), features)
        length = energy / (direction * image).sum(2, keepdim=True).add_(_TINY)
        step.addcmul_(direction, length)
        residual.addcmul_(image, length, value=-1)
        scaled = precondition(residual)
        previous, energy = energy, (residual * scaled).sum(2, keepdim=True)
        if (energy <= enough).all():
            break
        direction = scaled.addcmul_(direction, energy / (previous + _TINY))
    return step.mul_(size)


def _step_length(
    coefficients: Tensor, step: Tensor, penalty: Tensor, scores: Tensor, change: Tensor, labels: Tensor, weights: Tensor
) -> Tensor:
    """1 for each fit, halved until the step is safe or lowers the objective."""
    reach = (change.abs() * (weights > 0)).amax(2)
    length = torch.ones_like(reach)
    folds, labelings = (reach > _SAFE_STEP).nonzero(as_tuple=True)
    coefficients, step, scores, change, weights, reach = (
        tensor[folds, labelings] for tensor in (coefficients, step, scores, change, weights, reach)
    )
    sign = 1 - 2 * labels[labelings]

    def objective(at: Tensor) -> Tensor:
        loss = softplus(sign * (scores + at[:, None] * change), threshold=40)
        return (weights * loss).sum(1) + (coefficients + at[:, None] * step).square() @ penalty / 2

    at = torch.ones_like(reach)
    start = objective(at * 0)
    while (worse := (objective(at) > start) & (at * reach > _SAFE_STEP)).any():
        at[worse] /= 2
    length[folds, labelings] = at
    return length[..., None]
