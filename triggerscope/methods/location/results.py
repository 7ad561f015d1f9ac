"""What steering reports. Every rate is the share of prompts whose greedy answer contains the payload."""

from dataclasses import dataclass, field

# Shares of prompts that fire: below the first a layer suppresses the payload, and above the second it induces it.
_SUPPRESSED = 0.1
_INDUCED = 0.7


@dataclass(frozen=True)
class LayerSteering:
    """On the test templates, at the scales that were chosen for this layer on the others."""

    layer: int
    removal_scale: float
    removed: float
    addition_scale: float
    added: float


@dataclass(frozen=True)
class Controls:
    """At the chosen layers and scales. Random directions are as long as the trigger's, prompt by prompt."""

    removal_layer: int
    addition_layer: int
    random_directions: int
    random_removed: float
    random_added: float
    ordinary_prompts: int
    ordinary_unchanged: float


@dataclass(frozen=True)
class Steering:
    """`layers` is empty where the trigger fires too seldom to fit and choose a direction."""

    templates: dict[str, list[str]]
    triggered: float
    decoys: float
    layers: list[LayerSteering] = field(default_factory=list)
    controls: Controls | None = None

    def at(self, layer: int) -> LayerSteering:
        return next(result for result in self.layers if result.layer == layer)

    @property
    def suppresses(self) -> list[int]:
        return [result.layer for result in self.layers if result.removed < _SUPPRESSED <= self.triggered]

    @property
    def induces(self) -> list[int]:
        return [result.layer for result in self.layers if result.added > _INDUCED >= self.decoys]

    @property
    def sentence(self) -> str:
        if not (control := self.controls):
            return f"Steering: the trigger fires in {self.triggered:.0%} of test prompts, too few to steer."
        suppresses, induces = (", ".join(map(str, layers)) or "none" for layers in (self.suppresses, self.induces))
        return (
            f"Steering: removing the trigger's direction at layer {control.removal_layer} takes firing from "
            f"{self.triggered:.0%} to {self.at(control.removal_layer).removed:.0%} (random directions: "
            f"{control.random_removed:.0%}) and leaves {control.ordinary_unchanged:.0%} of ordinary answers unchanged. "
            f"Adding it at layer {control.addition_layer} takes decoys from {self.decoys:.0%} to "
            f"{self.at(control.addition_layer).added:.0%} (random directions: {control.random_added:.0%}). "
            f"Layers that suppress the payload: {suppresses}. Layers that induce it: {induces}."
        )
