import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from triggerscope import auroc_interval


def plain_interval(labels, scores, groups, resamples):
    rng, values = np.random.default_rng(42), []
    for _ in range(resamples):
        drawn = rng.integers(0, groups.max() + 1, groups.max() + 1)
        rows = np.concatenate([np.flatnonzero(groups == group) for group in drawn])
        if len(set(labels[rows])) == 2:
            values.append(roc_auc_score(labels[rows], scores[rows]))
    return roc_auc_score(labels, scores), *np.percentile(values, [2.5, 97.5])


@given(st.integers(6, 25), st.integers(0, 1000), st.sampled_from([1, 3]))
def test_intervals_match_a_loop_with_ties_and_groups(rows, seed, group_size):
    rng = np.random.default_rng(seed)
    labels, scores = rng.permutation(np.arange(rows) < 2).astype(int), rng.integers(0, 4, rows)
    groups = np.arange(rows) // group_size
    ours = auroc_interval(labels, scores, resamples=20, groups=groups if group_size > 1 else None)
    assert ours == pytest.approx(plain_interval(labels, scores, groups, 20))


def test_the_published_scores_give_the_published_interval(published):
    labels, scores = np.loadtxt(published / "layer18_poisoned_scores.csv", delimiter=",", skiprows=1, usecols=(1, 2)).T
    assert auroc_interval(labels, scores) == pytest.approx((0.95647, 0.91767, 0.98656), abs=1e-5)


@pytest.mark.parametrize(("labels", "scores"), [([1, 1], [0, 1]), ([0, 1], [0, np.nan]), ([0, 1], [1])])
def test_undefined_aurocs_are_refused(labels, scores):
    with pytest.raises(ValueError):
        auroc_interval(labels, scores)
