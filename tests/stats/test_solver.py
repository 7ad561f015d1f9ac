from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.reference import CONVERGED, plain_heldout
from triggerscope import heldout_scores
from triggerscope.methods.separability.nulls import model_nulls
from triggerscope.stats.holdout import assign_folds, probe_scores
from triggerscope.stats.solver import fit

pytestmark = pytest.mark.filterwarnings("ignore:.*(line search|Line Search|converge)")


def problem(rows=30, width=60, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(rows) < max(2, rows // 3)).astype(int)
    return rng.normal(size=(rows, width)) + 0.4 * labels[:, None], labels


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-7)


def constant_features(values):
    values[:, :10], values[:, 10] = 3.3, 0


def duplicate_rows(values):
    values[10:20] = values[:10]


def huge_features(values):
    values[:, 0] *= 1e8
    values[:, 1] += 1e6
    values[3, 2] = 1e5


def one_row_differs(values):
    values[:, :5] = 0
    values[4, :5] = 7


def low_rank(values):
    values[:] = values[:, :2] @ np.random.default_rng(1).normal(size=(2, values.shape[1]))


@pytest.mark.parametrize("shape", [(30, 200), (60, 12), (25, 25)])
@pytest.mark.parametrize("spoil", [None, constant_features, duplicate_rows, huge_features, one_row_differs, low_rank])
def test_scores_match_converged_scikit_learn(shape, spoil):
    values, labels = problem(*shape)
    if spoil:
        spoil(values)
    assert_same(heldout_scores(values, labels), plain_heldout(values, labels, **CONVERGED))


@given(st.integers(6, 16), st.integers(1, 40), st.integers(0, 10_000), st.sampled_from([1e-6, 1, 1e6]))
def test_any_small_problem_matches_scikit_learn(rows, width, seed, scale):
    values, labels = problem(rows, width, seed)
    assert_same(heldout_scores(values * scale, labels), plain_heldout(values * scale, labels, **CONVERGED))


@pytest.mark.parametrize("width", [8, 300])
def test_labelings_solved_together_match_scikit_learn(width):
    values, labels = problem(24, width)
    labelings = np.array([labels, *(np.random.default_rng(i).permutation(labels) for i in range(7))])
    assert_same(heldout_scores(values, labelings), [plain_heldout(values, one, **CONVERGED) for one in labelings])


def test_stopping_later_changes_no_score_of_a_full_sized_null(monkeypatch):
    values, labels = problem(104, 30)
    values = np.tanh(values @ np.random.default_rng(1).normal(size=(30, 500)))
    labelings = np.array([np.random.default_rng(i).permutation(labels) for i in range(51)])
    ours = heldout_scores(values, labelings)
    monkeypatch.setattr("triggerscope.stats.holdout.fit", partial(fit, last_step=1e-9))
    np.testing.assert_allclose(ours, heldout_scores(values, labelings), atol=3e-5, rtol=0)


@pytest.mark.parametrize("width", [8, 80])
def test_length_is_regressed_out_within_each_fold(width):
    values, labels = problem(30, width)
    lengths = np.random.default_rng(3).integers(3, 12, 30) + 3.0 * labels
    values += lengths[:, None]
    ours, _ = probe_scores(values, labels[None], np.arange(30), covariate=lengths)
    assert_same(ours[0], plain_heldout(values, labels, covariate=lengths, **CONVERGED))


@pytest.mark.parametrize("shape", [(300, 20), (300, 400), (1200, 150)])
@pytest.mark.parametrize("grouped", [False, True])
def test_ten_folds_match_scikit_learn_and_keep_groups_whole(shape, grouped):
    values, labels = problem(*shape)
    groups = np.arange(len(labels)) // 7 if grouped else None
    folds, name = assign_folds(labels, "auto", groups)
    assert name == ("grouped 10-fold" if grouped else "stratified 10-fold")
    if grouped:
        assert all(len(set(folds[groups == group])) == 1 for group in set(groups))
    else:
        assert np.ptp(np.bincount(folds[labels == 1])) <= 1
    ours = heldout_scores(values, labels, holdout="ten_fold", groups=groups)
    assert_same(ours, plain_heldout(values, labels, folds, **CONVERGED))


def test_identical_rows_all_tie():
    _, labels = problem()
    assert len(set(heldout_scores(np.ones((30, 40)), labels))) == 1


def test_on_noise_the_nulls_are_centred_near_a_half_and_signal_stands_out():
    values, labels = problem(60, 200)
    noise = np.random.default_rng(5).normal(size=values.shape)
    quiet, loud = model_nulls(np.stack([noise, values], 1), labels, np.arange(60), [0, 1], shuffles=99, directions=200)
    assert abs(quiet.shuffle.p50 - 0.5) < 0.06 and abs(quiet.direction.p50 - 0.5) < 0.03
    assert quiet.p_value_across_layers >= quiet.p_value > 0.05
    assert loud.p_value == loud.p_value_across_layers == 0.01


@pytest.mark.parametrize(
    ("values", "labels", "message"),
    [
        (np.ones((4, 2)), [0, 1, 1], "not .4, 2. and .3,."),
        (np.ones((4, 2)), [0, 1, 2, 1], "0 or 1"),
        (np.ones((4, 2)), [0, 1, 1, 1], "two folds"),
        (np.array([[1], [np.nan], [2], [3]]), [0, 0, 1, 1], "row 1"),
    ],
)
def test_bad_arguments_are_named(values, labels, message):
    with pytest.raises(ValueError, match=message):
        heldout_scores(values, labels)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_the_card_gives_the_same_scores():
    values, labels = problem(104, 500)
    labelings = np.array([np.random.default_rng(i).permutation(labels) for i in range(40)])
    assert_same(heldout_scores(values, labelings, device="cuda"), heldout_scores(values, labelings))
