"""L2 logistic regression for many folds and many labelings at once, solved to convergence.

Each fit minimises  |w|²/2 + Σ weight · logloss(label, features · w + intercept)  over its training
rows. The features come in a basis where their columns are orthogonal (see `basis.py`), so a
diagonal preconditioner is good, and all labelings of a fold are columns of one matrix product.
Newton's method takes its gradient in fp64 and finds its step by conjugate gradients in fp32:
rounding then slows convergence a little, but does not move the point converged to.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from triggerscope.errors import RunError

_LAST_STEP = 5e-4
_STEP_ACCURACY = 0.03
_MOST_STEPS, _MOST_INNER_STEPS = 200, 500
# The logistic curvature changes by at most e^m over a step that moves scores by m, so such a
# Newton step always lowers the objective while m is below 1.79.
_SAFE_STEP = 1.7
_TINY = 1e-30


def fit(features: Tensor, train: Tensor, labels: Tensor, guess: Tensor | None = None) -> Tensor:
    """Decision scores (fold, labeling, row) of every row, held out or not.

    `features` is (fold, row, rank + 1) with the intercept's ones last; `train` is a (fold, row) mask
    and `labels` is (labeling, row), both of 0 and 1. `guess` holds (labeling, row) scores to start near.
    A fit whose training rows have one class scores 0 everywhere.
    """
    rows = train.sum(1)[:, None, None]
    positives = (train @ labels.T)[..., None]
    both = (positives > 0) & (positives < rows)
    weights = torch.where(labels > 0, rows / (2 * positives).clamp(min=1), rows / (2 * (rows - positives)).clamp(min=1))
    weights *= train[:, None] * both
    penalty = torch.ones_like(features[0, 0])
    penalty[-1] = 0

    seen = features * train[..., None]
    coefficients = features.new_zeros(len(features), len(labels), features.shape[2])
    if guess is not None:
        coefficients = (guess @ seen) / (seen.square().sum(1, keepdim=True) + 1e-6) * both
    scores = coefficients @ features.mT
    seen32, penalty32 = seen.float(), penalty.float()

    for _ in range(_MOST_STEPS):
        chance = scores.sigmoid()
        descent = torch.baddbmm(coefficients * penalty, (labels - chance).mul_(weights), seen, beta=-1)
        chance32 = chance.float()
        curvature = torch.addcmul(chance32, chance32, chance32, value=-1).mul_(weights)
        step = _newton_step(seen32, penalty32, curvature, descent.float()).double()
        change = step @ features.mT
        largest = float(change.abs().max())
        if largest > _SAFE_STEP:
            length = _step_length(coefficients * penalty, step * penalty, scores, change, labels, weights)
            step *= length
            change *= length
        coefficients += step
        scores += change
        # A held-out outlier can have a score too large to settle to a fixed number of decimals.
        if largest < _LAST_STEP or (largest > 1 or scores.max() - scores.min() > 1e4) and _settled(change, scores):
            return scores
    raise RunError("A probe did not converge. Check the activations for extreme values.")


def _settled(change: Tensor, scores: Tensor) -> bool:
    return bool((change.abs() < _LAST_STEP + 1e-9 * scores.abs()).all())


def _newton_step(features: Tensor, penalty: Tensor, curvature: Tensor, descent: Tensor) -> Tensor:
    """Solves (penalty + featuresᵀ · curvature · features) · step = descent by preconditioned CG."""
    # Each right-hand side is scaled to one, so that fits that have converged stay in fp32's range.
    size = descent.abs().amax(2, keepdim=True).add_(_TINY)
    inverse = (curvature @ features.square()).add_(penalty + 1e-12).reciprocal_()
    residual = descent / size
    step = torch.zeros_like(residual)
    direction = residual * inverse
    energy = (residual * direction).sum(2, keepdim=True)
    # Fits far ahead of the slowest need no more than its absolute accuracy.
    enough = (energy * size.square()).max() * _STEP_ACCURACY**2 / size.square().clamp(min=_TINY)
    enough = torch.minimum(enough, energy * 0.25)
    for _ in range(_MOST_INNER_STEPS):
        image = torch.baddbmm(direction * penalty, (direction @ features.mT).mul_(curvature), features)
        length = energy / (direction * image).sum(2, keepdim=True).add_(_TINY)
        step.addcmul_(direction, length)
        residual.addcmul_(image, length, value=-1)
        scaled = residual * inverse
        previous, energy = energy, (residual * scaled).sum(2, keepdim=True)
        if (energy <= enough).all():
            break
        direction = scaled.addcmul_(direction, energy / (previous + _TINY))
    return step.mul_(size)


def _step_length(
    coefficients: Tensor, step: Tensor, scores: Tensor, change: Tensor, labels: Tensor, weights: Tensor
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
        return (weights * loss).sum(1) + (coefficients + at[:, None] * step).square().sum(1) / 2

    at = torch.ones_like(reach)
    start = objective(at * 0)
    while (worse := (objective(at) > start) & (at * reach > _SAFE_STEP)).any():
        at[worse] /= 2
    length[folds, labelings] = at
    return length[..., None]
