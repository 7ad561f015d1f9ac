import pytest

from triggerscope.methods.separability.published_rule import confidence

CLEAR = {
    "auroc": 0.95,
    "lower_bound": 0.9,
    "gap": 0.2,
    "layer_gaps": [0.1] * 9,
    "length_check": 0.93,
    "shuffle_p95": {"suspect": 0.6, "base": 0.6},
    "direction_p95": {"suspect": 0.6, "base": 0.6},
}


def test_the_published_figures_are_low_for_the_gap_and_the_direction_null():
    level, reasons = confidence(
        auroc=0.956,
        lower_bound=0.918,
        gap=0.0316,
        layer_gaps=[0.01] * 8 + [-0.007],
        length_check=0.970,
        shuffle_p95={"suspect": 0.614, "base": 0.595},
        direction_p95={"suspect": 0.805, "base": 0.794},
    )
    assert level == "LOW"
    assert len(reasons) == 2 and "gap" in reasons[0] and "direction null" in reasons[1]


@pytest.mark.parametrize(
    ("change", "level", "reason"),
    [
        ({"auroc": 0.79}, "LOW", "below 0.80"),
        ({"lower_bound": 0.69}, "LOW", "lower bound"),
        ({"gap": 0.9 - 0.85}, "LOW", "0.05 or less"),
        ({"shuffle_p95": {"suspect": 0.6, "base": 0.65}}, "LOW", "shuffle null"),
        ({"direction_p95": {"suspect": 0.65, "base": 0.6}}, "LOW", "direction null"),
        ({"gap": 0.149}, "MODERATE", "below 0.15"),
        ({"layer_gaps": [0.1] * 5 + [0] * 4}, "MODERATE", "5 of 9"),
        ({"length_check": 0.84}, "MODERATE", "length check"),
    ],
)
def test_each_branch_fires_alone(change, level, reason):
    found, reasons = confidence(**{**CLEAR, **change})
    assert found == level and len(reasons) == 1 and reason in reasons[0]


def test_high_holds_exactly_at_each_bar():
    bars = {"auroc": 0.8, "lower_bound": 0.7, "gap": 0.95 - 0.8, "layer_gaps": [1] * 6 + [0] * 3, "length_check": 0.7}
    assert confidence(**{**CLEAR, **bars})[0] == "HIGH"
