"""Dagster's run history for a workspace, and runs launched into it."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import dagster as dg
import yaml

from triggerscope.errors import InputError, RunError
from triggerscope.files import write_text
from triggerscope.locks import locked
from triggerscope.pipeline.stages import CHECKPOINTS, STAGES, Stage
from triggerscope.store.audit import Audit
from triggerscope.store.ledger import Entry, Ledger
from triggerscope.workspace import Workspace, shipped

_HOLDS_LOCK = "triggerscope/holds_lock"
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def broker() -> str | None:
    return os.environ.get("TRIGGERSCOPE_BROKER") or None


def asset_key(stage: Stage) -> dg.AssetKey:
    return dg.AssetKey(stage.name.split("/"))


def home(workspace: Workspace) -> Path:
    """DAGSTER_HOME. It appears only once its databases are whole."""
    postgres = bool(os.environ.get("TRIGGERSCOPE_POSTGRES"))
    if broker() and not postgres:
        raise InputError("TRIGGERSCOPE_BROKER needs TRIGGERSCOPE_POSTGRES too, for a run history that workers share.")
    if postgres and not (find_spec("dagster_postgres") and find_spec("dagster_celery")):
        raise InputError("TRIGGERSCOPE_POSTGRES needs the cluster extra: install triggerscope[cluster].")
    if postgres:
        # SQLAlchemy's default driver is not the one that dagster-postgres installs.
        address = os.environ["TRIGGERSCOPE_POSTGRES"]
        os.environ["TRIGGERSCOPE_POSTGRES"] = re.sub("^postgres(ql)?://", "postgresql+psycopg2://", address)
    path = workspace.local / ("dagster-postgres" if postgres else "dagster")
    with locked(workspace.lock(".history")):
        if not path.is_dir():
            settings = {
                "telemetry": {"enabled": False},
                "nux": {"enabled": False},
                "compute_logs": {
                    "module": "dagster._core.storage.noop_compute_log_manager",
                    "class": "NoOpComputeLogManager",
                },
                **({"storage": {"postgres": {"postgres_url": {"env": "TRIGGERSCOPE_POSTGRES"}}}} if postgres else {}),
            }
            draft = path.with_suffix(".new")
            shutil.rmtree(draft, ignore_errors=True)
            write_text(draft / "dagster.yaml", yaml.safe_dump(settings))
            with dg.DagsterInstance.from_config(str(draft)) as instance:
                assert instance.run_storage and instance.event_log_storage and instance.schedule_storage
            draft.rename(path)
    return path


def open_history(workspace: Workspace) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(home(workspace)))


@cache
def _definitions() -> dg.Definitions:
    sys.path.insert(0, str(shipped()))
    from definitions import defs

    return defs


def run_in_process(workspace: Workspace, study: str, stages: Sequence[Stage] | None = None) -> None:
    """The caller holds the study's lock, so any such run that seems to be going on has been killed."""
    job = audit_job()
    with open_history(workspace) as instance:
        tags = {_HOLDS_LOCK: study}
        for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], tags=tags)):
            instance.report_run_failed(run, "The run's process was killed.")
        selection = None if stages is None else [asset_key(stage) for stage in stages]
        try:
            job.execute_in_process(_QUIET, instance, study, asset_selection=selection, tags=tags)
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


def report_pulled(ledger: Ledger, studies: Sequence[str]) -> None:
    """Mark the stages that are fresh here as materialized, though no run of this history made them."""
    with open_history(ledger.workspace) as instance:
        for study in studies:
            resolved = Audit(ledger, study).resolved()
            for stage in (STAGES[name] for name in resolved.stages if name in STAGES):
                if ledger.state(Entry.of(stage, resolved)) == "fresh":
                    event = dg.AssetMaterialization(asset_key(stage), partition=study, metadata={"outcome": "pulled"})
                    instance.report_runless_asset_event(event)
