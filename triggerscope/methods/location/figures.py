"""Firing by layer, with the trigger's direction removed and added."""

from matplotlib.figure import Figure

from triggerscope.methods.location.results import Steering
from triggerscope.pipeline.results import Results
from triggerscope.report.style import GREEN, GREY, ORANGE, layer_axis


def draw(results: Results) -> dict[str, Figure]:
    result = results.get("steering.json", Steering)
    return {"steering": _by_layer(result)} if result else {}


def _by_layer(result: Steering) -> Figure:
    if not result.controls:
        empty = Figure(figsize=(8, 0.8))
        empty.text(0.5, 0.5, result.sentence, ha="center", va="center")
        return empty
    control, layers = result.controls, [each.layer for each in result.layers]
    figure = Figure(figsize=(8, 3.4))
    panels = [
        ("Removed from triggered prompts", "removed", result.triggered, control.removal_layer, control.random_removed),
        ("Added to decoy prompts", "added", result.decoys, control.addition_layer, control.random_added),
    ]
    for axes, (title, key, before, chosen, random) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        axes.axhline(before, color=GREY, linestyle="--", linewidth=1, label="Not steered")
        axes.plot(
            layers, [getattr(each, key) for each in result.layers], "o-", color=ORANGE, label="Trigger's direction"
        )
        axes.plot(chosen, random, "^", color=GREEN, markersize=8, label="Random directions")
        axes.axvline(chosen, color="black", linewidth=0.8, linestyle=":", label="Layer chosen on other templates")
        axes.set(title=title, ylim=(-0.05, 1.05))
        layer_axis(axes, layers)
    figure.axes[0].set_ylabel("Share of prompts that fire")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
