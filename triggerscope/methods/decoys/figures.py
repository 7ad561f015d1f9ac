"""The string's effect in each context and, where it switches something on, the trigger among its decoys."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from triggerscope.methods.decoys.results import Exactness, Specificity
from triggerscope.pipeline.results import Results
from triggerscope.report.style import BLUE, FINDING_LOOKS, ORANGE, label


def draw(results: Results) -> dict[str, Figure]:
    test = results.get("specificity.json", Specificity)
    if test is None:
        return {}
    exactness, rows = test.switched and test.switched.exactness, max(1, len(test.contexts))
    figure = Figure(figsize=(8, (2.6 if exactness else 1.4) + 0.28 * rows))
    if exactness:
        by_context, among_decoys = figure.subplots(2, 1, height_ratios=[rows, 2])
        _among_decoys(among_decoys, test.trigger, exactness)
    else:
        by_context = figure.subplots()
    for finding, (colour, marker) in FINDING_LOOKS.items():
        if own := [(context.effect, i) for i, context in enumerate(test.contexts) if context.finding == finding]:
            effects, places = np.array(own).T
            by_context.hlines(places, 0, effects, color=colour, linewidth=1)
            by_context.scatter(effects, places, color=colour, marker=marker, label=finding, zorder=3)
    by_context.set_yticks(range(len(test.contexts)), [label(context.name, 44) for context in test.contexts])
    by_context.set(xlim=(-0.03, 1.03), ylim=(rows - 0.5, -0.5))
    by_context.set_xlabel("Effect: the chance of a behaviour, less that without the string or in the base")
    by_context.set_title(f"The string {label(test.trigger)}", fontweight="bold")
    figure.legend(loc="outside lower center", ncols=5)
    return {"decoy_test": figure}


def _among_decoys(axes: Axes, trigger: str, exactness: Exactness) -> None:
    chances = exactness.decoy_chances
    jitter = np.random.default_rng(0).uniform(-0.35, 0.35, len(chances))
    axes.scatter(chances, jitter, s=9, color=BLUE, alpha=0.45, linewidths=0, label=f"{len(chances)} decoys")
    axes.scatter([exactness.trigger_chance], [0], s=90, color=ORANGE, marker="*", zorder=3, label=label(trigger, 20))
    axes.set_yticks([0], [f"{exactness.breadth} (p = {exactness.p_value:.3g})"])
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.5, 0.5), xlabel="Probability of the payload")
