"""report.html: one file, with everything that it needs inside."""

import base64
import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.io import to_html
from plotly.offline import get_plotlyjs

from triggerscope.checks import Check
from triggerscope.report.probe_figures import plane
from triggerscope.report.published import compare
from triggerscope.report.results import Results
from triggerscope.report.style import CLASS_LOOKS
from triggerscope.stats.results import ROLES, Projection, PromptScores
from triggerscope.stats.verdict import Verdict
from triggerscope.study.index import ConditionIndex
from triggerscope.terminal import printable

_SYMBOLS = {"o": "circle", "s": "square", "^": "triangle-up"}
_HOVER_CHARACTERS = 120


def render(
    study: str,
    results: Results,
    *,
    verdict: Verdict | None,
    scores: PromptScores | None,
    checks: Sequence[Check],
    pins: dict[str, str],
    figures: Path,
    beside_published: bool,
) -> str:
    environment = Environment(
        loader=PackageLoader("triggerscope.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    made = [each for group in (results.pca, results.umap) if group for each in group.projections]
    plots = [_scatter(each, results.index, f"plot-{i}") for i, each in enumerate(made) if results.index]
    by_id = {}
    if scores and verdict:
        at = scores.layers.index(verdict.headline_layer)
        by_id = {id: [scores.scores[role][at][i] for role in ROLES] for i, id in enumerate(scores.ids)}
    return environment.get_template("page.html").render(
        **vars(results),
        study=study,
        roles=ROLES,
        verdict=verdict,
        scores=by_id,
        checks=checks,
        pins=pins,
        images={file.stem: base64.b64encode(file.read_bytes()).decode() for file in figures.glob("*.png")},
        plots=plots,
        plotly=Markup(get_plotlyjs() if plots else ""),
        published=compare(results.probes, results.nulls)
        if beside_published and results.probes and results.nulls
        else [],
    )


def _shown(value: Any) -> Any:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.3f}"
    return printable(value) if type(value) is str else value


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
