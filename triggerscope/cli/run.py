"""`run`, `scan` and `stage`."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from triggerscope.cli.show import Printout
from triggerscope.errors import GATE_FAILED, InputError, RunError
from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.plan import read_studies
from triggerscope.pipeline.scans import own_candidates
from triggerscope.pipeline.stages import FINDING, STAGES, with_ancestors
from triggerscope.store import remote, sharing
from triggerscope.store.audit import Audit
from triggerscope.store.ledger import Ledger
from triggerscope.store.setup import prepare
from triggerscope.study.candidates import Candidates, read_candidates
from triggerscope.study.loading import Study
from triggerscope.terminal import note
from triggerscope.verdict import Finding, is_at_least
from triggerscope.workspace import Workspace

# Suspects that are on the workers at once. Each holds a process here.
_RUNS_AT_ONCE = 8


def run(wanted: str, *, gate: Finding | None, as_json: bool) -> int:
    workspace = Workspace.current()
    studies = _studies(workspace, wanted)
    with closing(Ledger(workspace)) as ledger:
        audits = [Audit(ledger, study.name) for study in studies]
        printout = Printout(workspace, studies, _resolve_all(audits, [], gate), as_json)
        if gate and not all({"specificity", "scan"} & set(audit.resolved().stages) for audit in audits):
            raise InputError(
                f"{studies[0].path.name}: --fail-on needs a test, and so a trigger or a scan in the study."
            )
        if os.environ.get("TRIGGERSCOPE_BROKER"):
            _run_on_workers(audits)
        else:
            _attempt_all(partial(_run_here, audit, printout) for audit in audits)
        _push_if_due(ledger)
    printout.say_result()
    return _gate(printout, gate)


def scan(wanted: str, file: str | None, *, gate: Finding | None, as_json: bool) -> int:
    """A finished audit gets the scan into its report. An unfinished one is run only as far as its finding."""
    workspace = Workspace.current()
    studies = _studies(workspace, wanted)
    candidates = read_candidates(Path(file)) if file else own_candidates(studies[0])
    with closing(Ledger(workspace)) as ledger:
        audits = [Audit(ledger, study.name) for study in studies]
        finished = [audit.has_run() and not audit.stale(audit.preview()[1]) for audit in audits]
        printout = Printout(workspace, studies, _resolve_all(audits, [candidates], gate), as_json)
        for audit, study, was_finished in zip(audits, studies, finished, strict=True):
            is_all = was_finished or not (study.spec.panel or study.spec.trigger)
            with audit.lock():
                _materialize(audit, None if is_all else with_ancestors([FINDING]))
        _push_if_due(ledger)
    printout.say_scans()
    return _gate(printout, gate)


def stage(study: str, name: str) -> None:
    if name not in STAGES:
        raise InputError(f"There is no stage {name!r}. There are: {', '.join(STAGES)}.")
    workspace = Workspace.current()
    workspace.study(study)
    with closing(Ledger(workspace)) as ledger:
        audit = Audit(ledger, study)
        with audit.lock():
            _materialize(audit, [STAGES[name]])


def _studies(workspace: Workspace, wanted: str) -> list[Study]:
    path, member = workspace.find(wanted)
    studies = read_studies(path)
    prepare(workspace)
    workspace.adopt(path, studies)
    return [study for study in studies if member in (None, study.name)]


def _resolve_all(audits: Sequence[Audit], scans: list[Candidates], gate: Finding | None) -> dict[str, list[RunError]]:
    """Mistakes in any study show before the first runs. Returns, by study, the checkpoints that were not seen."""
    unseen = {}

    def resolve(audit: Audit) -> None:
        with audit.lock():
            unseen[audit.study] = audit.resolve(scans, verified=bool(gate)).unseen

    _attempt_all(partial(resolve, audit) for audit in audits)
    return unseen


def _materialize(audit: Audit, stages: list[Stage] | None, after: Callable[[Stage], None] = lambda _: None) -> None:
    from triggerscope.store.launch import run_in_process

    run_in_process(audit.workspace, audit.study, stages, after)


def _run_here(audit: Audit, printout: Printout) -> None:
    with audit.lock():
        if audit.stale(audit.resolved()):
            _materialize(audit, None, lambda done: printout.say_finding() if done is FINDING else None)
        else:
            note(f"{audit.study}: up to date")


def _run_on_workers(audits: list[Audit]) -> None:
    from triggerscope.store.launch import run_on_workers

    stale = [(audit, stages) for audit in audits if (stages := audit.stale(audit.resolved()))]
    # Dagster's logging deadlocks when two runs share a process.
    with ProcessPoolExecutor(min(_RUNS_AT_ONCE, len(audits))) as pool:
        runs = [pool.submit(run_on_workers, audit.workspace, audit.study, stages) for audit, stages in stale]
        try:
            _attempt_all(each.result for each in runs)
        finally:
            pool.shutdown(cancel_futures=True)


def _push_if_due(ledger: Ledger) -> None:
    """A run that computed nothing still makes up for a push that failed."""
    if (repo := remote.pushes_to(ledger.workspace)) and sharing.is_push_due(ledger):
        note(sharing.push_to_hub(ledger, repo))


def _attempt_all(steps: Iterable[Callable[[], None]]) -> None:
    """One suspect's failure does not stop the others."""
    errors = []
    for step in steps:
        try:
            step()
        except RunError as error:
            errors.append(error)
    if errors:
        kind = InputError if all(isinstance(error, InputError) for error in errors) else RunError
        raise kind("\n".join(dict.fromkeys(map(str, errors))))


def _gate(printout: Printout, gate: Finding | None) -> int:
    failing = {
        study: one.finding for study, one in printout.verdicts.items() if gate and is_at_least(one.finding, gate)
    }
    for study, finding in failing.items():
        note(f"Failing, because the finding of {study} is {finding}.")
    return GATE_FAILED if failing else 0
