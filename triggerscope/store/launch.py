"""Runs of the audit job, in this process or on workers."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache

import dagster as dg

from triggerscope.errors import InputError, RunError
from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.stages import CHECKPOINTS, STAGES
from triggerscope.store.history import asset_key, new_run, open_history
from triggerscope.workspace import Workspace, shipped

_HOLDS_LOCK = "triggerscope/holds_lock"
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

_after_each_stage: ContextVar[Callable[[Stage], None] | None] = ContextVar("called after each stage", default=None)


def stage_finished(stage: Stage) -> None:
    """Tells whoever started this run in this process, since Dagster hands back its events only at the end."""
    if after := _after_each_stage.get():
        after(stage)


@cache
def _definitions() -> dg.Definitions:
    sys.path.insert(0, str(shipped()))
    from definitions import defs

    return defs


def run_in_process(
    workspace: Workspace, study: str, stages: Sequence[Stage] | None, after: Callable[[Stage], None]
) -> None:
    """The caller holds the study's lock, so any such run that seems to be going on has been killed."""
    job = audit_job()
    _after_each_stage.set(after)
    with open_history(workspace) as instance, new_run(instance) as run_id:
        tags = {_HOLDS_LOCK: study}
        for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], tags=tags)):
            instance.report_run_failed(run, "The run's process was killed.")
        selection = None if stages is None else [asset_key(stage) for stage in stages]
        try:
            job.execute_in_process(_QUIET, instance, study, asset_selection=selection, run_id=run_id, tags=tags)
        except dg.Failure as failure:
            raise _error(failure.description or "", failure.metadata["exit status"].value) from None
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None


def run_on_workers(workspace: Workspace, study: str, stale: Sequence[str]) -> None:
    """Each step costs a trip through the broker, so only the stale stages are sent."""
    selection = [*(asset_key(STAGES[name]) for name in (CHECKPOINTS.name, *stale)), dg.AssetKey("hub_push")]
    job = dg.build_reconstructable_job(__name__, "audit_job", reconstructor_working_directory=str(shipped()))
    with open_history(workspace) as instance:
        result = dg.execute_job(
            job, instance, run_config=_QUIET, tags={"dagster/partition": study}, asset_selection=selection
        )
        if result.success:
            return
        for event in result.get_step_failure_events():
            if (failure := event.step_failure_data.user_failure_data) and "exit status" in failure.metadata:
                raise _error(failure.description or "", failure.metadata["exit status"].value)
    raise RunError(
        f"{study}: a step failed, lost its worker or found none. See run {result.run_id} in `triggerscope ui`, check "
        "that both queues have a worker, and run again; finished stages are kept."
    )


def audit_job() -> dg.JobDefinition:
    """How a worker finds the job."""
    return _definitions().resolve_job_def("audit")


def _error(message: str, exit_status: object) -> RunError:
    return (InputError if exit_status == InputError.exit_status else RunError)(message)
