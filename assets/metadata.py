"""What the UI shows for each stage. A user's or a model's text is always plain text, never Markdown."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import dagster as dg

from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.stages import FIGURES, REPORT, VERDICT
from triggerscope.terminal import printable

# Pixels that a figure's preview fits in, so that the UI's dialog shows all of it.
_PREVIEW = (620, 560)


def describe(stage: Stage, folder: Path, resolved: Resolved) -> dict[str, Any]:
    path = folder / stage.outputs[0]
    shown = {key: printable(value) if isinstance(value, str) else value for key, value in stage.shows(path).items()}
    for name in resolved.stages[stage.name].get(FIGURES, ()):
        shown[name] = dg.MetadataValue.md(f"![{name}]({_preview(folder / FIGURES / f'{name}.png')})")
    return {**links(stage, folder.name, resolved), **shown, "path": dg.MetadataValue.path(path)}


def links(stage: Stage, folder: str, resolved: Resolved) -> dict[str, Any]:
    """To the report and to whole figures, while `triggerscope ui` serves them."""
    address = os.environ.get("TRIGGERSCOPE_REPORTS")
    paths = {f"{name}, full size": f"{FIGURES}/{name}.png" for name in resolved.stages[stage.name].get(FIGURES, ())}
    if stage in (VERDICT, REPORT):
        paths["report"] = "report.html"
    return {key: dg.MetadataValue.url(f"{address}/{folder}/{path}") for key, path in paths.items() if address}


def _preview(path: Path) -> str:
    from PIL import Image

    data = io.BytesIO()
    with Image.open(path) as image:
        image.thumbnail(_PREVIEW)
        image.convert("RGB").quantize().save(data, "PNG")
    return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"
