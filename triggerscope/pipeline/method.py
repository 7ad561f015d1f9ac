"""What a method declares: its keys in the study file, its stages, and how its results are read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from triggerscope.study.schema import Section
from triggerscope.verdict import Evidence

if TYPE_CHECKING:
    from triggerscope.pipeline.plan import Plan
    from triggerscope.pipeline.results import Results

Settings = dict[str, Any]


@dataclass(frozen=True)
class Stage:
    """One step of an audit. It is one Dagster asset and, for each study, one stage of dvc.yaml.

    Functions named as "module:function" are imported only when they run, so that a declaration stays light.
    """

    name: str
    description: str
    compute: str
    """Takes a `Job`, and writes the outputs."""
    outputs: tuple[str, ...]
    """Paths in the study's folder. The first also holds the stage's checks."""
    inputs: tuple[str, ...] = ()
    """Other stages' outputs. One whose stage does not apply is left out."""
    settings: Callable[["Plan"], Settings] = lambda _: {}
    """All that the result depends on, other than its inputs."""
    applies: Callable[["Plan"], object] = lambda _: True
    read_by: tuple[Literal["finding", "verdict", "figure"], ...] = ()
    """Which of the closing stages read its first output. The report reads every JSON file."""
    figures: Callable[["Plan"], Iterable[str]] = lambda _: ()
    """The names of the figures that its method draws of it."""
    checks: tuple[str, ...] = ()
    shows: Callable[[Path], Mapping[str, Any]] = lambda _: {}
    """From the first output, what the UI shows."""
    gpu: bool = False
    """Whether it runs a model, and so gets `job.models` from the GPU resource."""
    screens: bool = False
    """Whether it is quick and can refuse the study, and so runs before any weights are fetched."""
    warm_up: str | None = None
    """Takes the workspace and the stage's settings, when a run begins that will compute this stage."""
    version: int = 1
    """Raised when `compute` would give other results."""


@dataclass(frozen=True)
class Method:
    """Its section of the report is the template `section.html` in its folder, if there is one."""

    name: str
    stages: tuple[Stage, ...]
    evidence: Callable[["Results"], Evidence]
    """Also called when none of its stages applies, to say what was not checked."""
    keys: type[Section] | None = None
    """Its keys in the study file."""
    switches: tuple[str, ...] = ()
    """Those of its keys that mean something even when they are left empty."""
    problems: Callable[[Any], Iterable[str]] = lambda _: ()
    """Contradictions in a study file, each as "key: what is wrong."."""
    details: Callable[["Results"], Mapping[str, Any]] = lambda _: {}
    """Its keys in verdict.json."""
    metrics: tuple[str, ...] = ()
    """Those of its details that also go into metrics.json and a sweep's summary."""
    remarks: Callable[["Results"], Iterable[str]] = lambda _: ()
    """Paragraphs for the terminal, after the finding."""
    draw: str | None = None
    """Takes the `Results`, and returns matplotlib figures by name."""
    section: Callable[["Results"], Mapping[str, Any] | None] = lambda _: None
    """The variables of its template, or None to leave the section out."""
    report_settings: Callable[["Plan"], Settings] = lambda _: {}
    """Settings that change its section and no result."""
