"""The figure of a sweep: each suspect's finding and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from triggerscope.report.style import FINDING_LOOKS, label


def summary_figure(rows: Sequence[Mapping[str, Any]]) -> Figure:
    columns = ["finding", *(key for key in rows[0] if all(isinstance(row[key], float) for row in rows))]
    figure = Figure(figsize=(3.5 + 1.4 * len(columns), 1.6 + 0.26 * len(rows)))
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for axes, column in zip(panels, columns, strict=True):
        for finding, (colour, marker) in FINDING_LOOKS.items():
            own = [i for i, row in enumerate(rows) if row["finding"] == finding]
            values = [0 if column == "finding" else rows[i][column] for i in own]
            axes.scatter(values, own, color=colour, marker=marker, label=finding)
        axes.set_xlabel(column)
    panels[0].set_xticks([])
    panels[0].set_yticks(range(len(rows)), [label(row["study"], 44) for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(FINDING_LOOKS))
    return figure
