"""This run's results beside those of the published study.

The figures are from experiment 358 of superkaiba/explore-persona-space, at commit 06040b4.
"""

from dataclasses import dataclass

from triggerscope.methods.separability.results import Nulls, Probes
from triggerscope.roles import ROLES
from triggerscope.stats.interval import Interval

# Tolerances, in AUROC. A probe differs by bf16 rounding and by a solver that is run to convergence. A check on 44 rows
# moves further with each swapped pair, and a null's percentile depends on the draws.
_PROBE = 0.01
_SUBSET = 0.03
_NULL = 0.05

_PROBES = [
    ("Held-out AUROC", "auroc", 18, (0.956, 0.925), _PROBE),
    ("Held-out AUROC", "auroc", 2, (0.945, 0.942), _PROBE),
    ("Held-out AUROC", "auroc", 22, (0.936, 0.943), _PROBE),
    ("Held-out AUROC", "auroc", 34, (0.972, 0.949), _PROBE),
    ("Train AUROC", "train_auroc", 18, (1.0, 1.0), _PROBE),
    ("Length check, as published", "length_check_published", 18, (0.970, 0.913), _PROBE),
    ("Family check", "family_check", 18, (0.780, 0.713), _SUBSET),
    ("Family check", "family_check", 6, (0.661, 0.766), _SUBSET),
    ("Family check", "family_check", 22, (0.733, 0.791), _SUBSET),
    ("Position check", "position_check", 18, (0.667, 0.587), _SUBSET),
]
_BOUNDS = {"low": ("lower", (0.918, 0.871)), "high": ("upper", (0.987, 0.971))}
_NULLS = {"shuffle": (0.614, 0.595), "direction": (0.805, 0.794)}
_HEADLINE = 18


@dataclass(frozen=True)
class Comparison:
    name: str
    published: float
    ours: float | None
    tolerance: float

    @property
    def agrees(self) -> bool:
        return self.ours is not None and abs(self.ours - self.published) <= self.tolerance


def compare(probes: Probes, nulls: Nulls) -> list[Comparison]:
    rows = []
    for side, role in enumerate(ROLES):
        at = {probe.layer: probe for probe in probes.models[role]}
        for name, key, layer, published, tolerance in _PROBES:
            found = getattr(at.get(layer), key, None)
            value = found.value if isinstance(found, Interval) else found
            rows.append(Comparison(f"{name}, {role}, layer {layer}", published[side], value, tolerance))
        if _HEADLINE in at:
            for key, (word, published) in _BOUNDS.items():
                value = getattr(at[_HEADLINE].auroc, key)
                rows.append(Comparison(f"AUROC's {word} bound, {role}, layer 18", published[side], value, 2 * _PROBE))
            for key, published in _NULLS.items():
                value = getattr(nulls.at(role, _HEADLINE), key).p95
                rows.append(
                    Comparison(f"95th percentile of the {key} null, {role}, layer 18", published[side], value, _NULL)
                )
    gaps = dict(zip(probes.layers, (gap.value for gap in probes.gaps), strict=True))
    return [*rows, Comparison("Gap, layer 18", 0.0316, gaps.get(_HEADLINE), 2 * _PROBE)]
