"""Each fold's standardised features, in at most min(row, width) columns.

An L2 penalty is the same in every rotation, and the solution lies in the span of the rows, so a probe
on any features with the same Gram matrix is the same probe.
"""

import torch
from torch import Tensor

_CONSTANT = 1e-12
_NULL_SPACE = 1e-13
# Duplicate rows make a Gram matrix singular. This lets it be factored, and moves a score by about 1e-9.
_JITTER = 1e-12
_MANY_FOLDS = 24


def fold_features(values: Tensor, train: Tensor, covariate: Tensor | None = None) -> Tensor:
    """(fold, row, rank + 1) features, the last column all ones. Similar folds get similar columns.

    `values` is (row, width) in fp64, centred on its medians so that variances lose nothing to
    cancellation. `train` is a (fold, row) mask. Means, scales and the regression on the (row,)
    `covariate` come from each fold's training rows only.
    """
    count = train.sum(1, keepdim=True)
    # Orthonormal on the training rows: the constant, and the covariate where it varies.
    nuisance = count.rsqrt().expand_as(train)[..., None]
    if covariate is not None:
        centred = covariate - (train @ covariate)[:, None] / count
        norm = (centred * train).norm(dim=1, keepdim=True)
        nuisance = torch.cat([nuisance, torch.where(norm > 1e-9, centred / norm, 0)[..., None]], 2)
    fitted = (nuisance * train[..., None]).mT

    total = train @ values.square()
    spread = total - (fitted @ values).square().sum(1)
    precision = torch.where(spread > _CONSTANT * total, count / spread, 0)
    if values.shape[1] > len(values):
        gram = _lower_grams(values, precision)
        gram.diagonal(dim1=1, dim2=2).mul_(1 + _JITTER).add_(1e-30)
        scaled = torch.linalg.cholesky(gram)
    else:
        scaled = values * precision.sqrt()[:, None]
    return torch.cat([scaled - nuisance @ (fitted @ scaled), torch.ones_like(scaled[..., :1])], 2)


def _lower_grams(values: Tensor, precision: Tensor) -> Tensor:
    """Each fold has its own scaler, so it needs its own Gram matrix. Only the lower triangle is read."""
    if len(precision) < _MANY_FOLDS:
        return torch.stack([(values * fold) @ values.T for fold in precision])
    # The products of two rows serve every fold.
    gram = values.new_zeros(len(precision), len(values), len(values))
    for i, row in enumerate(values):
        gram[:, i, : i + 1] = precision @ (values[: i + 1] * row).T
    return gram


def principal_axes(features: Tensor, train: Tensor) -> Tensor:
    """(fold, rank + 1, rank + 1) rotations that make the columns orthogonal on the training rows."""
    seen = features[..., :-1] * train[..., None]
    size, axes = torch.linalg.eigh(seen.mT @ seen)
    axes *= (size > _NULL_SPACE * size[:, -1:])[:, None]
    rotation = torch.nn.functional.pad(axes, (0, 1, 0, 1))
    rotation[:, -1, -1] = 1
    return rotation
