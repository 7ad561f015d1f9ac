"""Each fold's standardised features, rotated so that their columns are orthogonal on its training rows.

An L2 penalty is the same in every rotation, and the solution lies in the span of the training rows,
so a probe on these at most min(row, width) columns is the same probe.
"""

import torch
from torch import Tensor

_CONSTANT = 1e-12
_NULL_SPACE = 1e-13


def fold_features(values: Tensor, train: Tensor, covariate: Tensor | None = None) -> Tensor:
    """(fold, row, rank + 1) features, the last column all ones.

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

    def residual(matrix: Tensor) -> Tensor:
        return matrix - nuisance @ (fitted @ matrix)

    total = train @ values.square()
    spread = total - (fitted @ values).square().sum(1)
    precision = torch.where(spread > _CONSTANT * total, count / spread, 0)[:, None]

    if values.shape[1] > len(values):
        # Each fold has its own scaler, so it needs its own Gram matrix.
        gram = torch.stack([(values * fold) @ values.T for fold in precision])
        gram = residual(residual(gram).mT) * train[:, None]
        size, axes = torch.linalg.eigh(gram * train[..., None])
        features = gram @ (axes * torch.where(size > _NULL_SPACE * size[:, -1:], size.rsqrt(), 0)[:, None])
    else:
        scaled = residual(values * precision.sqrt())
        seen = scaled * train[..., None]
        size, axes = torch.linalg.eigh(seen.mT @ seen)
        features = scaled @ (axes * (size > _NULL_SPACE * size[:, -1:])[:, None])
    return torch.cat([features, torch.ones_like(features[..., :1])], 2)
