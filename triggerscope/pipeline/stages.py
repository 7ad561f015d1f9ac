"""Every stage in the order of a run: the methods' own, and those that open and close an audit.

The Dagster assets and the stages of dvc.yaml both come from here.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from triggerscope.files import digest, read_as, read_json
from triggerscope.methods import methods
from triggerscope.pipeline.method import Settings, Stage
from triggerscope.pipeline.plan import Plan, Resolved
from triggerscope.roles import ROLES
from triggerscope.study.panel_source import without_secrets
from triggerscope.verdict import Verdict

FIGURES = "figures"
"""Among a stage's outputs or inputs, this stands for the files of the figures that its settings name."""

_OF_METHODS = [stage for method in methods() for stage in method.stages]


def _read_by(reader: str) -> tuple[str, ...]:
    return tuple(stage.outputs[0] for stage in _OF_METHODS if reader in stage.read_by)


def _figure_names(plan: Plan) -> list[str]:
    return [name for stage in _OF_METHODS if stage.applies(plan) for name in stage.figures(plan)]


def _report_settings(plan: Plan) -> Settings:
    settings = {key: value for method in methods() for key, value in method.report_settings(plan).items()}
    return {"models": {role: str(identity) for role, identity in plan.models.items()}, **settings}


def _show_checkpoints(path: Path) -> dict[str, Any]:
    resolved = read_as(path, Resolved)
    return {**{role: str(resolved.models[role]) for role in ROLES}, "stages": ", ".join(resolved.stages)}


def _show_finding(path: Path) -> dict[str, Any]:
    verdict = read_as(path, Verdict)
    lists = {"verdict": verdict.sentences, "not checked": verdict.not_checked, "checked": verdict.checked}
    return {"finding": verdict.finding, "headline": verdict.headline} | {
        key: " ".join(own) for key, own in lists.items()
    }


def _show_verdict(path: Path) -> dict[str, Any]:
    metrics = read_json(path.with_name("metrics.json"))
    return _show_finding(path) | {key: value for key, value in metrics.items() if key != "format_version"}


CHECKPOINTS = Stage(
    "checkpoints",
    "Start here. Reads the study file and its panel, resolves each model to a commit or content hash, and fills in "
    "defaults.",
    "",
    outputs=("resolved.json", "panel.json", "candidates.json"),
    checks=("prompts_are_distinct",),
    shows=_show_checkpoints,
)
FINDING = Stage(
    "finding",
    "The one finding, from every method's evidence, with what was and was not checked. It waits for no probe.",
    "triggerscope.pipeline.closing:finding",
    outputs=("finding.json",),
    inputs=_read_by("finding"),
    shows=_show_finding,
)
VERDICT = Stage(
    "verdict",
    "The finding joined with each method's figures, as verdict.json. Open this for the result and the report's link.",
    "triggerscope.pipeline.closing:verdict",
    outputs=("verdict.json", "metrics.json"),
    inputs=("finding.json", *_read_by("verdict")),
    shows=_show_verdict,
    version=2,
)
FIGURE = Stage(
    "figure",
    "Every figure, as PNG and PDF.",
    "triggerscope.pipeline.closing:figure",
    outputs=(FIGURES,),
    inputs=_read_by("figure"),
    settings=lambda plan: {FIGURES: _figure_names(plan)},
    applies=_figure_names,
    version=2,
)
REPORT = Stage(
    "report",
    "One self-contained HTML page with the finding, its evidence and how to reproduce it.",
    "triggerscope.pipeline.closing:report",
    outputs=("report.html",),
    inputs=(
        *(name for stage in _OF_METHODS for name in stage.outputs if name.endswith(".json")),
        "verdict.json",
        FIGURES,
    ),
    settings=_report_settings,
    version=2,
)
SUMMARY = Stage(
    "summary",
    "For a file that lists several suspects: each one's finding, in one table. The last to finish writes it.",
    "triggerscope.pipeline.closing:summary",
    outputs=("summary.json", "summary.csv", FIGURES),
    inputs=("verdict.json",),
    settings=lambda plan: {"stem": plan.study.path.stem, "members": plan.study.members, FIGURES: ["summary"]},
    applies=lambda plan: plan.study.members,
    shows=lambda path: {row["study"]: row["finding"] for row in read_json(path)["suspects"]},
    version=2,
)
PRODUCER = {
    name: stage for stage in (CHECKPOINTS, *_OF_METHODS, FINDING, VERDICT, FIGURE, REPORT) for name in stage.outputs
}


def upstream(stage: Stage) -> list[Stage]:
    """The stages whose files this one reads. Every stage reads its own section of resolved.json."""
    return [] if stage is CHECKPOINTS else list(dict.fromkeys([CHECKPOINTS, *(PRODUCER[p] for p in stage.inputs)]))


def with_ancestors(stages: Iterable[Stage]) -> list[Stage]:
    """These stages, each after all that it needs."""
    return list(dict.fromkeys(each for stage in stages for each in (*with_ancestors(upstream(stage)), stage)))


_ORDER = [*(stage for stage in _OF_METHODS if stage.screens), FINDING, *_OF_METHODS, VERDICT, FIGURE, REPORT, SUMMARY]
STAGES = {stage.name: stage for stage in with_ancestors(_ORDER)}


def _with_figures(names: Sequence[str], settings: Settings, suffixes: Sequence[str]) -> list[str]:
    files = [f"{FIGURES}/{name}.{suffix}" for name in settings.get(FIGURES, ()) for suffix in suffixes]
    return [file for name in names for file in (files if name == FIGURES else [name])]


def outputs_of(stage: Stage, resolved: Resolved) -> list[str]:
    """Each figure is an output of its own, so that the user's files in the same folder are none of ours."""
    return _with_figures(stage.outputs, resolved.stages[stage.name], ("png", "pdf"))


def inputs_of(stage: Stage, resolved: Resolved) -> list[str]:
    names = [name for name in stage.inputs if PRODUCER[name].name in resolved.stages]
    return _with_figures(names, resolved.stages.get(FIGURE.name, {}), ("png",))


def owner(stage: Stage, resolved: Resolved) -> str:
    """The folder that a stage writes to: its study's or, for a summary, that of the file's stem."""
    return str(resolved.stages[SUMMARY.name]["stem"]) if stage is SUMMARY else resolved.study


def resolve(plan: Plan) -> Resolved:
    """The plan, with a section for each stage that applies."""
    sections = {}
    for stage in STAGES.values():
        if stage.applies(plan):
            section = to_jsonable_python({"code_version": stage.version, **stage.settings(plan)})
            sections[stage.name] = {"digest": digest(section), **section}
    panel = plan.spec.panel
    return Resolved(
        study=plan.study.name,
        models=plan.models,
        framings={role: plan.framing(role) for role in ROLES},
        panel=panel and without_secrets(panel),
        panel_digest=digest(plan.panel),
        stages=sections,
        panel_address_digest=digest(panel),
    )
