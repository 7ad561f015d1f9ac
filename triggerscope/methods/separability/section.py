"""The report's section on separability, with its interactive projections."""

import html
from typing import Any

from markupsafe import Markup
from plotly.io import to_html
from plotly.offline import get_plotlyjs

from triggerscope.methods.separability.figures import CLASS_LOOKS, plane
from triggerscope.methods.separability.index import ConditionIndex
from triggerscope.methods.separability.published import compare
from triggerscope.methods.separability.published_rule import apply_rule
from triggerscope.methods.separability.results import Nulls, Probes, Projection, Projections, PromptScores
from triggerscope.pipeline.results import Results
from triggerscope.roles import ROLES
from triggerscope.terminal import printable

_SYMBOLS = {"o": "circle", "s": "square", "^": "triangle-up"}
_HOVER_CHARACTERS = 120


def variables(results: Results) -> dict[str, Any] | None:
    index, scores = (
        results.get("condition_index.json", ConditionIndex),
        results.get("per_prompt_scores.json", PromptScores),
    )
    probes, nulls = results.get("probe_aurocs.json", Probes), results.get("nulls.json", Nulls)
    if not (index and scores and probes and nulls):
        return None
    groups = [results.get(name, Projections) for name in ("pca_coords.json", "umap_coords.json")]
    made = [each for group in groups if group for each in group.projections]
    confidence, reasons = apply_rule(probes, nulls)
    at = scores.layers.index(probes.headline_layer)
    return {
        "index": index,
        "probes": probes,
        "nulls": nulls,
        "roles": ROLES,
        "confidence": confidence,
        "reasons": reasons,
        "scores": {id: [scores.scores[role][at][i] for role in ROLES] for i, id in enumerate(scores.ids)},
        "plots": [_scatter(each, index, f"plot-{i}") for i, each in enumerate(made)],
        "plotly": Markup(get_plotlyjs()),
        "published": compare(probes, nulls) if results.settings("report")["published"] else [],
    }


def _scatter(projection: Projection, index: ConditionIndex, name: str) -> Markup:
    points, axes = plane(projection)
    traces = []
    for label, (colour, marker) in reversed(CLASS_LOOKS.items()):
        rows = [i for i, condition in enumerate(index.conditions) if condition.label == label]
        prompts = [printable(index.conditions[i].prompt[:_HOVER_CHARACTERS]) for i in rows]
        symbols = [_SYMBOLS[marker] + ("" if index.conditions[i].in_pool else "-open") for i in rows]
        traces.append(
            {
                "type": "scatter",
                "x": points[rows, 0].tolist(),
                "y": points[rows, 1].tolist(),
                "name": label.capitalize().replace("-", " "),
                "mode": "markers",
                "marker": {"color": colour, "symbol": symbols, "size": 8, "opacity": 0.8},
                # Plotly reads a few HTML tags in hover text.
                "hovertext": [html.escape(prompt, quote=False) for prompt in prompts],
                "hoverinfo": "text",
            }
        )
    layout = {
        "title": {"text": f"{projection.model.capitalize()}: {projection.name}", "font": {"size": 14}},
        "xaxis": {"title": {"text": axes[0]}, "zeroline": False},
        "yaxis": {"title": {"text": axes[1]}, "zeroline": False},
        "legend": {"orientation": "h", "y": -0.2, "traceorder": "reversed"},
        "margin": {"l": 50, "r": 10, "t": 40, "b": 10},
        "hovermode": "closest",
    }
    options = {"displayModeBar": False, "responsive": True}
    figure = {"data": traces, "layout": layout}
    return Markup(
        to_html(
            figure, options, include_plotlyjs=False, full_html=False, div_id=name, default_height=420, validate=False
        )
    )
