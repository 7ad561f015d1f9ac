"""The published study's figures: AUROC by layer, its three checks, and the projections."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from triggerscope.methods.separability.index import ConditionIndex
from triggerscope.methods.separability.results import Nulls, Probes, Projection, Projections
from triggerscope.pipeline.results import Results
from triggerscope.report.style import BLUE, GREEN, GREY, MODELS, ORANGE, PURPLE, layer_axis
from triggerscope.roles import ROLES, Role
from triggerscope.stats.interval import Interval
from triggerscope.study.panel import CONTROL, PERSONA, TRIGGER

_CHECKS = {
    "length_check": "Length regressed out",
    "family_check": "Marker rows only",
    "position_check": "At the marker token",
}
CLASS_LOOKS = {TRIGGER: (ORANGE, "o"), CONTROL: (BLUE, "s"), PERSONA: (GREEN, "^")}
# Points above which a projection is drawn small and rasterised.
_MANY_POINTS = 1000


def draw(results: Results) -> dict[str, Figure]:
    index = results.get("condition_index.json", ConditionIndex)
    probes, nulls = results.get("probe_aurocs.json", Probes), results.get("nulls.json", Nulls)
    if not (index and probes and nulls):
        return {}
    figures = {"auroc_by_layer": auroc_by_layer(probes, nulls), "checks_by_layer": checks_by_layer(probes)}
    for name in ("pca", "umap"):
        made = results.get(f"{name}_coords.json", Projections)
        if made and made.projections:
            figures[name] = projections(made.projections, made.layer, index)
    return figures


def _frame(axes: Axes, probes: Probes, title: str) -> None:
    layer_axis(axes, probes.layers)
    axes.set(title=title, ylim=(0, 1.02))
    axes.axhline(0.5, color="black", linewidth=0.5)
    axes.axvline(probes.headline_layer, color="black", linewidth=0.8, linestyle=":", label="Headline layer")


def _series(axes: Axes, layers: Sequence[int], values: Sequence[Interval], role: Role, nudge: float = 0) -> None:
    colour, marker = MODELS[role]
    x = np.array(layers) + nudge * max(1, np.ptp(layers)) * (0.008 if role == "base" else -0.008)
    axes.vlines(x, [v.low for v in values], [v.high for v in values], color=colour, linewidth=1)
    axes.plot(x, [v.value for v in values], color=colour, marker=marker, label=f"{role.capitalize()}, 95% interval")


def _legend(figure: Figure, columns: int) -> None:
    found = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(found.values(), list(found), loc="outside lower center", ncols=columns)


def auroc_by_layer(probes: Probes, nulls: Nulls) -> Figure:
    figure = Figure(figsize=(8, 4.1))
    layers = probes.layers
    span = layers if len(layers) > 1 else [layers[0] - 0.5, layers[0] + 0.5]
    for axes, role in zip(figure.subplots(1, 2, sharey=True), ROLES, strict=True):
        bands = (("direction", "Random directions", GREY, None), ("shuffle", "Shuffled labels", PURPLE, "////"))
        for kind, name, colour, hatch in bands:
            low, high = zip(*((getattr(n, kind).p5, getattr(n, kind).p95) for n in nulls.models[role]), strict=True)
            axes.fill_between(
                span, low, high, color=colour, alpha=0.22, hatch=hatch, linewidth=0, label=f"{name}, 5–95%"
            )
        if probes.baselines:
            name, best = max(probes.baselines.items(), key=lambda item: item[1].auroc.value)
            axes.axhline(best.auroc.value, color=GREEN, linestyle="--", label=f"No model: {name}")
        _series(axes, layers, [probe.auroc for probe in probes.models[role]], role)
        _frame(axes, probes, role.capitalize())
    figure.axes[0].set_ylabel(f"Held-out AUROC ({probes.holdout})")
    _legend(figure, 3)
    return figure


def checks_by_layer(probes: Probes) -> Figure:
    figure = Figure(figsize=(9.5, 3.5))
    for axes, (key, title) in zip(figure.subplots(1, 3, sharey=True), _CHECKS.items(), strict=True):
        for role in ROLES:
            values = [getattr(probe, key) for probe in probes.models[role]]
            if all(values):
                _series(axes, probes.layers, values, role, nudge=1)
        _frame(axes, probes, title)
        if key in probes.skipped:
            reason = textwrap.fill(f"Skipped: {probes.skipped[key]}.", 30)
            axes.text(0.5, 0.25, reason, ha="center", va="center", transform=axes.transAxes, backgroundcolor="white")
    figure.axes[0].set_ylabel("Held-out AUROC")
    _legend(figure, 3)
    return figure


def plane(projection: Projection) -> tuple[np.ndarray, list[str]]:
    """The first two coordinates, and their names."""
    points = np.pad(np.array(projection.coordinates), ((0, 0), (0, 1)))[:, :2]
    shares = [*projection.explained_variance, 0]
    if projection.explained_variance:
        return points, [f"PC {i + 1} ({shares[i]:.0%} of variance)" for i in (0, 1)]
    return points, ["UMAP 1", "UMAP 2"]


def projections(made: Sequence[Projection], layer: int, index: ConditionIndex) -> Figure:
    rows = len(made) // 2
    figure = Figure(figsize=(8, 3.3 * rows + 0.5))
    crowded = len(index.conditions) > _MANY_POINTS
    for axes, projection in zip(figure.subplots(rows, 2, squeeze=False).flat, made, strict=True):
        points, names = plane(projection)
        for name, (colour, marker) in reversed(CLASS_LOOKS.items()):
            for in_pool in (True, False):
                chosen = [c.label == name and c.in_pool == in_pool for c in index.conditions]
                if any(chosen):
                    axes.scatter(
                        *points[chosen].T,
                        s=4 if crowded else 22,
                        marker=marker,
                        edgecolors=colour,
                        facecolors=colour if in_pool else "none",
                        alpha=0.75,
                        linewidths=0.8,
                        rasterized=crowded,
                        label=name.capitalize().replace("-", " ") + ("" if in_pool else ", outside the pool"),
                    )
        axes.set(
            title=f"{projection.model.capitalize()}, layer {layer}: {projection.name}", xlabel=names[0], ylabel=names[1]
        )
    _legend(figure, 4)
    return figure
