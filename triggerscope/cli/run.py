"""`run`, `scan` and `stage`."""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import yaml

from triggerscope.cli import show
from triggerscope.errors import InputError, RunError
from triggerscope.files import digest, write_text
from triggerscope.pipeline.plan import read_studies, scan_request
from triggerscope.pipeline.stages import STAGES, Stage
from triggerscope.store.audit import Audit
from triggerscope.store.ledger import Ledger
from triggerscope.store.setup import prepare
from triggerscope.study.loading import Study, check_name, slug
from triggerscope.terminal import note, say
from triggerscope.workspace import Workspace

_RUNS_AT_ONCE = 8


def run(arguments: Namespace) -> int:
    workspace = Workspace.current()
    inline = any(getattr(arguments, key) is not None for key in ("suspect", "base", "trigger", "payload"))
    studies = _studies(workspace, _write_study(workspace, arguments) if inline else arguments.study or "canary")
    if arguments.fail_on and studies[0].spec.panel and not studies[0].spec.trigger:
        raise InputError(f"{studies[0].path.name}: --fail-on needs a finding, and so a trigger in the study.")
    with closing(Ledger(workspace)) as ledger:
        _bring_up_to_date([Audit(ledger, study.name) for study in studies])
    results = show.Printout.of(workspace, studies)
    say(json.dumps(results.as_json(), indent=1) if arguments.json else results.as_text())
    failing = {
        None: (),
        "trigger_specific": ("trigger_specific",),
        "inconclusive": ("trigger_specific", "inconclusive"),
    }
    if found := [finding for finding in results.findings if finding in failing[arguments.fail_on]]:
        note(f"Failing, because a finding is {found[0]}.")
        return 1
    return 0


def scan(arguments: Namespace) -> None:
    workspace = Workspace.current()
    studies = _studies(workspace, arguments.study)
    own = studies[0].spec.scan and studies[0].spec.scan.candidates
    file = Path(arguments.candidates) if arguments.candidates else studies[0].locate(own) if own else None
    request = scan_request(workspace, file)
    results = {}
    with closing(Ledger(workspace)) as ledger:
        for study in studies:
            audit = Audit(ledger, study.name)
            with audit.lock():
                before = audit.has_run() and not audit.stale(audit.preview()[1])
                resolved = audit.resolve(request)
                # A finished audit gets the scan into its report; an unfinished one is not run for it.
                whole = before or "verdict" not in resolved.stages
                _materialize(audit, [STAGES[name] for name in ("scan", "figure", "report")[: 3 if whole else 1]])
            results[study.name] = show.read_scan(workspace, study.name)
    say(show.scans(workspace, results, as_json=arguments.json))


def stage(arguments: Namespace) -> None:
    if arguments.stage not in STAGES:
        raise InputError(f"There is no stage {arguments.stage!r}. There are: {', '.join(STAGES)}.")
    workspace = Workspace.current()
    workspace.study(arguments.study)
    with closing(Ledger(workspace)) as ledger:
        audit = Audit(ledger, arguments.study)
        with audit.lock():
            _materialize(audit, [STAGES[arguments.stage]])


def _materialize(audit: Audit, stages: list[Stage] | None = None) -> None:
    from triggerscope.store.launch import run_in_process

    run_in_process(audit.workspace, audit.study, stages)


def _studies(workspace: Workspace, wanted: str) -> list[Study]:
    path, member = workspace.find(wanted)
    studies = read_studies(path)
    prepare(workspace)
    workspace.adopt(path, studies)
    return [study for study in studies if member in (None, study.name)]


def _bring_up_to_date(audits: list[Audit]) -> None:
    """Mistakes in any study show before the first runs. One suspect's failure does not stop the others."""
    _attempt_all(partial(_resolve, audit) for audit in audits)
    if not os.environ.get("TRIGGERSCOPE_BROKER"):
        _attempt_all(partial(_run_here, audit) for audit in audits)
        return

    from triggerscope.store.launch import run_on_workers

    stale = [(audit, stages) for audit in audits if (stages := audit.stale(audit.resolved()))]
    # Dagster's logging deadlocks when two runs share a process.
    with ProcessPoolExecutor(min(_RUNS_AT_ONCE, len(audits))) as pool:
        runs = [pool.submit(run_on_workers, audit.workspace, audit.study, stages) for audit, stages in stale]
        try:
            _attempt_all(each.result for each in runs)
        finally:
            pool.shutdown(cancel_futures=True)


def _resolve(audit: Audit) -> None:
    with audit.lock():
        audit.resolve()


def _run_here(audit: Audit) -> None:
    with audit.lock():
        if audit.stale(audit.resolved()):
            _materialize(audit)
        else:
            note(f"{audit.study}: up to date")


def _attempt_all(steps: Iterable[Callable[[], None]]) -> None:
    errors = []
    for step in steps:
        try:
            step()
        except RunError as error:
            errors.append(error)
    if errors:
        kind = InputError if all(isinstance(error, InputError) for error in errors) else RunError
        raise kind("\n".join(dict.fromkeys(map(str, errors))))


def _write_study(workspace: Workspace, arguments: Namespace) -> str:
    """The same options name the same file, and other options never overwrite it."""
    if not (arguments.suspect and arguments.base):
        raise InputError("Give both --suspect and --base, or a study with neither.")

    def source(model: str) -> dict[str, str]:
        path = Path(model).expanduser()
        return {"model": os.path.relpath(path.resolve(), workspace.studies) if path.exists() else model}

    content = {"suspect": source(arguments.suspect), "base": source(arguments.base)}
    content |= {key: value for key in ("trigger", "payload") if (value := getattr(arguments, key)) is not None}
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    name = arguments.study or slug(f"{Path(arguments.suspect).name[:24]} {arguments.trigger or 'scan'}") or "study"
    path = workspace.studies / f"{name}.yaml"
    if not arguments.study and path.exists() and path.read_bytes() != text.encode():
        path = path.with_stem(f"{name}-{digest(content)[-6:]}")
    if path.exists() and path.read_bytes() != text.encode():
        raise InputError(f"{path} exists and says something else. Run it by name, or choose another name.")
    check_name(arguments.study or path.stem)
    write_text(path, text)
    note(f"The study is in {os.path.relpath(path)}")
    return str(path)
