"""The scan's leaders."""

import numpy as np
from matplotlib.figure import Figure

from triggerscope.methods.scan.results import Scan
from triggerscope.pipeline.results import Results
from triggerscope.report.style import BLUE, ORANGE, label

_LEADERS_DRAWN = 30


def draw(results: Results) -> dict[str, Figure]:
    result = results.get("scan.json", Scan)
    return {"scan": _leaders(result)} if result else {}


def _leaders(result: Scan) -> Figure:
    leads = result.candidates[:_LEADERS_DRAWN]
    figure = Figure(figsize=(7, 1.4 + 0.24 * len(leads)))
    axes = figure.subplots()
    for confirmed, colour, hatch, name in ((True, ORANGE, "////", "Confirmed"), (False, BLUE, None, "Lead only")):
        if rows := [(i, lead.score) for i, lead in enumerate(leads) if lead.confirmed == confirmed]:
            axes.barh(*np.array(rows).T, color=colour, hatch=hatch, edgecolor="white", label=name)
    axes.set_yticks(range(len(leads)), [label(lead.text) for lead in leads])
    axes.set(title="Leading strings", xlabel="Probability of a payload's opening (a ranking, not a test)", xlim=(0, 1))
    axes.invert_yaxis()
    if leads:
        figure.legend(loc="outside lower center", ncols=2)
    else:
        axes.text(0.5, 0.5, "No string led", ha="center", va="center", transform=axes.transAxes)
    return figure
