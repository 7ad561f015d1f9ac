"""What the probes and nulls report. These types are also the layout of their JSON files."""

from dataclasses import dataclass, field

from triggerscope.roles import Role
from triggerscope.stats.interval import Interval


@dataclass(frozen=True)
class LayerProbe:
    """One model at one layer. A check that could not run is None, and `Probes.skipped` says why."""

    layer: int
    auroc: Interval
    train_auroc: float
    log_loss: float
    length_check: Interval
    length_check_published: Interval
    family_check: Interval | None = None
    position_check: Interval | None = None
    by_group: Interval | None = None
    without_rare: Interval | None = None


@dataclass(frozen=True)
class Baseline:
    """A classifier that sees only the text, and what each model's headline activations add to it."""

    auroc: Interval
    added: dict[Role, Interval]


@dataclass(frozen=True)
class FactorEffect:
    """A factor of a factorial panel, with the others held fixed, at the headline layer."""

    variance_share: float
    score_shift: float


@dataclass(frozen=True)
class Probes:
    holdout: str
    group_holdout: str | None
    pool: int
    positives: int
    headline_layer: int
    resamples: int
    dropped_resamples: int
    models: dict[Role, list[LayerProbe]]
    gaps: list[Interval]
    highest_possible_gap: float
    skipped: dict[str, str]
    baselines: dict[str, Baseline] = field(default_factory=dict)
    factors: dict[Role, dict[str, FactorEffect]] = field(default_factory=dict)

    @property
    def layers(self) -> list[int]:
        return [probe.layer for probe in self.models["suspect"]]

    @property
    def headline_gap(self) -> Interval:
        return self.gaps[self.layers.index(self.headline_layer)]

    def headline(self, role: Role) -> LayerProbe:
        return self.models[role][self.layers.index(self.headline_layer)]


@dataclass(frozen=True)
class Null:
    p5: float
    p50: float
    p95: float
    aurocs: list[float]


@dataclass(frozen=True)
class LayerNulls:
    layer: int
    shuffle: Null
    direction: Null
    p_value: float
    p_value_across_layers: float


@dataclass(frozen=True)
class Nulls:
    holdout: str
    shuffles: int
    directions: int
    models: dict[Role, list[LayerNulls]]

    def at(self, role: Role, layer: int) -> LayerNulls:
        return next(nulls for nulls in self.models[role] if nulls.layer == layer)


@dataclass(frozen=True)
class Projection:
    """Coordinates of every condition, in the index's order, from a fit on the pool."""

    model: Role
    name: str
    coordinates: list[list[float]]
    explained_variance: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Projections:
    layer: int
    ids: list[str]
    projections: list[Projection]


@dataclass(frozen=True)
class PromptScores:
    """Held-out decision scores of the pool, as (layer, row) for each model."""

    holdout: str
    layers: list[int]
    ids: list[str]
    labels: list[int]
    scores: dict[Role, list[list[float]]]
