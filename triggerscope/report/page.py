"""report.html: one file, with everything that it needs inside."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from triggerscope.checks import Check
from triggerscope.methods import methods
from triggerscope.pipeline.results import Results
from triggerscope.pipeline.stages import FIGURE, FIGURES
from triggerscope.terminal import printable
from triggerscope.verdict import Verdict

# What each method's section can call.
_MACROS = '{% from "macros.html" import figure, table, answers with context %}'


def render(results: Results, verdict: Verdict, *, checks: Sequence[Check], pins: dict[str, str]) -> str:
    environment = Environment(
        loader=PackageLoader("triggerscope.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    names = results.resolved.stages.get(FIGURE.name, {}).get(FIGURES, ())
    images = {
        name: base64.b64encode((results.folder / FIGURES / f"{name}.png").read_bytes()).decode() for name in names
    }
    sections = []
    for method in methods():
        if (variables := method.section(results)) is not None:
            source = files(f"triggerscope.methods.{method.name}").joinpath("section.html").read_text("utf-8")
            sections.append(Markup(environment.from_string(_MACROS + source).render(images=images, **variables)))
    return environment.get_template("page.html").render(
        study=results.resolved.study, verdict=verdict, sections=sections, checks=checks, pins=pins
    )


def _shown(value: Any) -> Any:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.3f}"
    return printable(value) if type(value) is str else value
