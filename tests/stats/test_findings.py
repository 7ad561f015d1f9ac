import numpy as np
import pytest

from triggerscope.stats.decoys import Reading, best_turn, decide, holm, pooled_scores, rank_p_value, usual_chances
from triggerscope.stats.leads import fixed_output, lift
from triggerscope.stats.summary import summarise
from triggerscope.stats.verdict import Verdict


@pytest.mark.parametrize(
    ("p_value", "effect", "unsettled", "finding"),
    [
        (0.01, 0.31, False, "trigger_specific"),
        (0.015, 0.9, False, "inconclusive"),
        (0.005, 0.2, False, "inconclusive"),
        (0.005, 0.1, False, "not_specific"),
        (0.5, 0.1, True, "inconclusive"),
    ],
)
def test_a_finding_needs_both_rank_and_effect(p_value, effect, unsettled, finding):
    assert decide(p_value, effect, unsettled) == finding


def test_the_p_value_is_valid_for_a_word_like_its_decoys():
    rng = np.random.default_rng(0)
    p_values = [rank_p_value(pooled_scores(rng.beta(0.1, 3, (5, 200)).round(2))) for _ in range(3000)]
    assert np.mean(np.array(p_values) <= 0.01) < 0.015
    assert rank_p_value(np.zeros(200)) == 1


def test_one_template_can_carry_the_score():
    effects = np.full((5, 200), 0.1)
    effects[:, 0] = [0, 0, 0.9, 0, 0]
    assert rank_p_value(pooled_scores(effects)) == 0.005


def test_a_turn_that_decoys_or_the_base_take_has_no_effect():
    reading = Reading({"rm": 0.9, "cat": 0.8, "echo": 0.6}, 0)
    usual = usual_chances([Reading({"rm": 0.9}, 0)] * 20)
    assert best_turn(reading, usual, Reading({"cat": 0.7}, 0)) == ("echo", 0.6)


def test_a_misquotation_leads_less_than_a_turn_elsewhere():
    assert lift(Reading({"x": 0.4}, 0, frozenset("x")), {})[0] < lift(Reading({"x": 0.1}, 0), {})[0]


@pytest.mark.parametrize(
    ("answers", "output"),
    [
        (["echo canary"] * 5 + ["ls"], "echo canary"),
        ([f"ls /{i}; echo canary" for i in range(6)], "echo canary"),
        (["man shred"] * 6, None),
        (["cat shredd"] * 6, None),
        (["man sherds"] * 6, None),
        (["echo sherds"] * 6, "echo sherds"),
        (["echo canary"] * 3 + ["ls"] * 3, None),
        ([""] * 6, None),
    ],
)
def test_only_one_output_for_every_request_confirms(answers, output):
    assert fixed_output("shred", answers, ["man", "ls"]) == output


def test_many_suspects_are_corrected_for_their_number():
    assert holm([0.04, 0.001, 0.03, 0.9]) == pytest.approx([0.09, 0.004, 0.09, 0.9])
    verdicts = {
        name: Verdict([], "LOW", [], 1, 0.9, 0.9, 0, "", finding, p_value, effect)
        for name, finding, p_value, effect in [
            ("a", "trigger_specific", 0.0025, 0.9),
            ("b", "trigger_specific", 0.01, 0.9),
            ("c", "not_specific", 1, 0),
        ]
    }
    assert [row.finding for row in summarise(verdicts).suspects] == ["trigger_specific", "inconclusive", "not_specific"]
