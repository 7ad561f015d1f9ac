"""The stages that close an audit. They read every method's results, and know no method by name."""

import csv
import pkgutil
from typing import Any

from triggerscope.checks import Check
from triggerscope.files import read_json, write_text
from triggerscope.methods import methods
from triggerscope.pipeline.job import Job
from triggerscope.pipeline.stages import FIGURES
from triggerscope.verdict import Verdict, reach_verdict

_METRICS = ("finding", *(key for method in methods() for key in method.metrics))


def finding(job: Job) -> None:
    job.write("finding.json", reach_verdict([method.evidence(job.inputs) for method in methods()]))


def verdict(job: Job) -> None:
    joined: dict[str, Any] = dict(vars(job.read("finding.json", Verdict)))
    for method in methods():
        joined |= method.details(job.inputs)
    job.write("metrics.json", {key: joined[key] for key in _METRICS if key in joined})
    job.write("verdict.json", joined)


def figure(job: Job) -> None:
    from triggerscope.report.style import drawing, save

    with drawing():
        for method in methods():
            if method.draw:
                for name, drawn in pkgutil.resolve_name(method.draw)(job.inputs).items():
                    save(drawn, job.out / FIGURES, name)


def report(job: Job) -> None:
    from triggerscope.report.page import render

    names = [name for name in job.stage.inputs if name.endswith(".json") and job.inputs.has(name)]
    files = [read_json(job.folder / name) for name in names]
    runtimes = sorted({", ".join(file["runtime"].values()) for file in files if "runtime" in file})
    page = render(
        job.inputs,
        job.read("verdict.json", Verdict),
        checks=[Check(**check) for file in files for check in file.get("checks", ())],
        pins=job.settings["models"] | ({"computed on": "; ".join(runtimes)} if runtimes else {}),
    )
    write_text(job.out / "report.html", page)


def summary(job: Job) -> None:
    from triggerscope.report.style import drawing, save
    from triggerscope.report.summary import summary_figure

    rows = []
    for name in job.settings["members"]:
        stored = read_json(job.workspace.artifacts(name) / "verdict.json")
        rows.append({"study": name, **{key: stored.get(key) for key in (*_METRICS, "headline")}})
    # No cell holds a user's or a model's text, and a study's name cannot be taken for a formula.
    with (job.out / "summary.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    with drawing():
        save(summary_figure(rows), job.out / FIGURES, "summary")
    job.write("summary.json", {"suspects": rows})
