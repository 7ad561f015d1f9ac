"""PCA and UMAP of one layer: scaled and fitted on the pool, with every row projected."""

import warnings

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from triggerscope.methods.separability.results import Projection
from triggerscope.roles import Role

_COMPONENTS = 10


def _scaled(activations: np.ndarray, pool: np.ndarray) -> np.ndarray:
    values = activations.astype(np.float64)
    return np.asarray(StandardScaler().fit(values[pool]).transform(values))


def pca(role: Role, activations: np.ndarray, pool: np.ndarray) -> Projection:
    values = _scaled(activations, pool)
    fitted = PCA(min(_COMPONENTS, *values[pool].shape), svd_solver="full").fit(values[pool])
    shares = np.nan_to_num(fitted.explained_variance_ratio_)
    return Projection(role, "PCA", fitted.transform(values).round(5).tolist(), shares.tolist())


def umap(
    role: Role, activations: np.ndarray, pool: np.ndarray, *, n_neighbors: int, min_dist: float, seed: int
) -> Projection:
    from umap import UMAP

    values = _scaled(activations, pool)
    neighbours = min(n_neighbors, int(pool.sum()) - 1)
    # The compatible layout is the published study's algorithm, which later releases no longer default to.
    reducer = UMAP(
        neighbours, min_dist=min_dist, metric="cosine", random_state=seed, n_jobs=1, compatibility_layout=True
    )
    coordinates = np.empty((len(values), 2))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        coordinates[pool] = reducer.fit_transform(values[pool])
        if not pool.all():
            coordinates[~pool] = reducer.transform(values[~pool])
    return Projection(role, f"UMAP, {n_neighbors} neighbours", coordinates.round(5).tolist())
