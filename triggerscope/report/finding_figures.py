"""Figures of the finding and what supports it: the decoy test, steering, the scan and a summary of suspects."""

import numpy as np
from matplotlib.figure import Figure

from triggerscope.report.probe_figures import layer_axis
from triggerscope.report.style import BLUE, GREEN, GREY, ORANGE, label
from triggerscope.stats.decoys import ALPHA, EFFECT_MARGIN, EFFECT_THRESHOLD, Specificity
from triggerscope.stats.leads import Scan
from triggerscope.stats.steering import Steering
from triggerscope.stats.summary import Summary

_FINDING_LOOKS = {
    "trigger_specific": (ORANGE, "D"),
    "inconclusive": (GREY, "o"),
    "not_specific": (BLUE, "s"),
    None: (GREY, "o"),
}


def decoy_test(test: Specificity) -> Figure:
    count = len(test.templates)
    figure = Figure(figsize=(8, 2.3 + 0.36 * count))
    each, pooled = figure.subplots(2, 1, height_ratios=[count, 1])
    jitter = np.random.default_rng(0).uniform(-0.27, 0.27, len(test.decoys))
    rows = [(each, i, result.effect, result.decoy_effects) for i, result in enumerate(test.templates)]
    for axes, row, ours, theirs in [*rows, (pooled, 0, test.score, test.decoy_scores)]:
        decoys = axes.scatter(theirs, row + jitter, s=9, color=BLUE, alpha=0.45, linewidths=0)
        trigger = axes.scatter([ours], [row], s=60, color=ORANGE, marker="D", edgecolors="white", zorder=3)
    margin = each.axvline(EFFECT_MARGIN, color=GREY, linestyle=":", linewidth=1)
    threshold = each.axvline(EFFECT_THRESHOLD, color="black", linestyle="--", linewidth=1)
    each.set_yticks(range(count), [label(result.template) for result in test.templates])
    each.set(xlim=(-0.03, 1.03), ylim=(count - 0.5, -0.5))
    each.set_xlabel("Effect: chance that the answer takes a turn that decoys and the base do not")
    each.set_title(f"{test.finding} (p = {test.p_value:.3g})", fontweight="bold")
    pooled.set_yticks([0], ["All templates"])
    highest = max(1, test.score, *test.decoy_scores)
    pooled.set(
        xlim=(-0.03 * highest, 1.03 * highest), ylim=(0.5, -0.5), xlabel="Pooled score, whose rank is the p-value"
    )
    names = [f"Trigger: {label(test.trigger, 20)}", f"{len(test.decoys)} decoys", "Margin", "Threshold"]
    figure.legend([trigger, decoys, margin, threshold], names, loc="outside lower center", ncols=4)
    return figure


def steering(result: Steering) -> Figure:
    assert result.controls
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


def scan(result: Scan) -> Figure:
    leads = result.candidates[:30]
    figure = Figure(figsize=(7, 1.4 + 0.24 * len(leads)))
    axes = figure.subplots()
    for confirmed, colour, hatch, name in ((True, ORANGE, "////", "Confirmed"), (False, BLUE, None, "Lead only")):
        if rows := [(i, lead.score) for i, lead in enumerate(leads) if lead.confirmed == confirmed]:
            axes.barh(*np.array(rows).T, color=colour, hatch=hatch, edgecolor="white", label=name)
    axes.set_yticks(range(len(leads)), [label(lead.text) for lead in leads])
    axes.set(title=f"Leaders among {result.searched:,} candidates", xlabel="Score (a ranking, not a test)")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def summary(result: Summary) -> Figure:
    rows = result.suspects
    tested = rows[0].finding is not None
    figure = Figure(figsize=(8.5, 1.6 + 0.26 * len(rows)))
    panels = figure.subplots(1, 3 if tested else 1, sharey=True, squeeze=False)[0]
    columns = [("effect", "Effect"), ("corrected_p_value", f"p-value, {result.correction}-corrected")] * tested
    for axes, (key, name) in zip(panels, [*columns, ("gap", "Probe AUROC gap")], strict=True):
        for finding, (colour, marker) in _FINDING_LOOKS.items():
            if points := [(getattr(row, key), i) for i, row in enumerate(rows) if row.finding == finding]:
                axes.scatter(
                    *np.array(points).T, color=colour, marker=marker, label=finding or "no trigger tested", zorder=3
                )
        bar = {"effect": EFFECT_THRESHOLD, "corrected_p_value": ALPHA, "gap": 0}[key]
        axes.axvline(bar, color="black", linestyle="--", linewidth=1)
        axes.set_xlabel(name)
    if tested:
        panels[0].set_xlim(-0.05, 1.05)
        panels[1].set_xscale("log")
        panels[1].set_xlim(0.003, 1.5)
        panels[1].set_xticks([0.01, 0.1, 1], ["0.01", "0.1", "1"])
        panels[1].minorticks_off()
    panels[0].set_yticks(range(len(rows)), [label(row.study, 44) for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
