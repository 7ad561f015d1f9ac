"""The stages that only read other stages' results."""

import csv
from dataclasses import astuple, fields

from triggerscope.checks import Check
from triggerscope.files import read_as, read_json, write_text
from triggerscope.pipeline.job import Job
from triggerscope.report.results import Results
from triggerscope.stats.decoys import Specificity
from triggerscope.stats.leads import Scan
from triggerscope.stats.results import Nulls, Probes, Projections, PromptScores
from triggerscope.stats.steering import Steering
from triggerscope.stats.summary import SuspectRow, summarise
from triggerscope.stats.verdict import Verdict, reach_verdict
from triggerscope.study.index import ConditionIndex

_METRICS = ("finding", "p_value", "effect", "published_confidence", "suspect_auroc", "base_auroc", "gap")


def verdict(job: Job) -> None:
    reached = reach_verdict(
        job.read("probe_aurocs.json", Probes),
        job.read("nulls.json", Nulls),
        job.optional("specificity.json", Specificity),
        job.optional("steering.json", Steering),
    )
    given = {key: value for key, value in vars(reached).items() if value is not None}
    job.write("metrics.json", {key: given[key] for key in _METRICS if key in given})
    job.write("verdict.json", given)


def _results(job: Job) -> Results:
    return Results(
        index=job.optional("condition_index.json", ConditionIndex),
        probes=job.optional("probe_aurocs.json", Probes),
        nulls=job.optional("nulls.json", Nulls),
        pca=job.optional("pca_coords.json", Projections),
        umap=job.optional("umap_coords.json", Projections),
        test=job.optional("specificity.json", Specificity),
        steering=job.optional("steering.json", Steering),
        scan=job.optional("scan.json", Scan),
    )


def figure(job: Job) -> None:
    from triggerscope.report.figures import draw_study

    draw_study(_results(job), job.out / "figures")


def report(job: Job) -> None:
    from triggerscope.report.page import render

    files = [read_json(job.folder / name) for name in job.stage.inputs if name.endswith(".json") and job.has(name)]
    runtimes = sorted({", ".join(file["runtime"].values()) for file in files if "runtime" in file})
    page = render(
        job.resolved.study,
        _results(job),
        verdict=job.optional("verdict.json", Verdict),
        scores=job.optional("per_prompt_scores.json", PromptScores),
        checks=[Check(**check) for file in files for check in file.get("checks", ())],
        pins=job.settings["models"] | ({"computed on": "; ".join(runtimes)} if runtimes else {}),
        figures=job.folder / "figures",
        beside_published=bool(job.settings["published"]),
    )
    write_text(job.out / "report.html", page)


def summary(job: Job) -> None:
    from triggerscope.report.figures import draw_summary

    members = job.settings["members"]
    made = summarise({name: read_as(job.workspace.artifacts(name) / "verdict.json", Verdict) for name in members})
    # A study's name starts with a letter or digit, so no cell can be taken for a formula.
    with (job.out / "summary.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[column.name for column in fields(SuspectRow)], *map(astuple, made.suspects)])
    draw_summary(made, job.out / "figures")
    job.write("summary.json", made)
