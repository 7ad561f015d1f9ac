"""The probe against scikit-learn's loop, at scikit-learn's default tolerance, which is the faster."""

import os

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks.common import model, seconds
from tests.support.reference import CONVERGED, plain_heldout
from triggerscope import extract, heldout_scores

_SAMPLE = 4


def shuffled(setting):
    # Neighbouring layers side by side give real activations of Qwen3-4B's width.
    values = extract(model(), None, setting.ids, range(13, 18))[setting.pool].reshape(104, -1)[:, :2560]
    labelings = setting.labelings
    ours = seconds(lambda: heldout_scores(values, labelings), 5)
    with threadpool_limits(1):
        one = seconds(lambda: [plain_heldout(values, y, max_iter=1000) for y in labelings[:_SAMPLE]]) * 51 / _SAMPLE
    sample = labelings[: max(_SAMPLE, os.cpu_count())]
    with Parallel(-1) as parallel:
        parallel(delayed(plain_heldout)(values, y, only=[0]) for y in sample)
        every = seconds(lambda: parallel(delayed(plain_heldout)(values, y, max_iter=1000) for y in sample))
    every *= 51 / len(sample)
    error = np.abs(
        heldout_scores(values, labelings)[1] - plain_heldout(values.astype(float), labelings[1], **CONVERGED)
    )
    yield f"{ours:.2f} s, within {error.max():.0e} of scikit-learn's converged fit"
    yield f"scikit-learn, scaled up from {_SAMPLE} labelings: {one:.0f} s on one thread ({one / ours:.0f}x ours)"
    yield f"scikit-learn on all cores: {every:.0f} s ({every / ours:.0f}x ours)"
