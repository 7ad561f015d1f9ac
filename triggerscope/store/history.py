"""Dagster's run history for a workspace: SQLite or, for workers, PostgreSQL."""

import os
import re
import shutil
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import dagster as dg
import yaml

from triggerscope.errors import InputError
from triggerscope.files import write_text
from triggerscope.locks import locked
from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.stages import STAGES
from triggerscope.store.audit import Audit
from triggerscope.store.entries import Entry
from triggerscope.store.ledger import Ledger
from triggerscope.workspace import Workspace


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
        settings = {
            "telemetry": {"enabled": False},
            "nux": {"enabled": False},
            # A step's own log has its progress. What libraries print would bury that.
            "compute_logs": {
                "module": "dagster._core.storage.noop_compute_log_manager",
                "class": "NoOpComputeLogManager",
            },
            "python_logs": {"python_log_level": "INFO"},
            **({"storage": {"postgres": {"postgres_url": {"env": "TRIGGERSCOPE_POSTGRES"}}}} if postgres else {}),
        }
        if path.is_dir():
            write_text(path / "dagster.yaml", yaml.safe_dump(settings))
        else:
            draft = path.with_suffix(".new")
            shutil.rmtree(draft, ignore_errors=True)
            write_text(draft / "dagster.yaml", yaml.safe_dump(settings))
            with dg.DagsterInstance.from_config(str(draft)) as instance:
                assert instance.run_storage and instance.event_log_storage and instance.schedule_storage
            draft.rename(path)
    return path


def open_history(workspace: Workspace) -> dg.DagsterInstance:
    return dg.DagsterInstance.from_config(str(home(workspace)))


@contextmanager
def new_run(instance: dg.DagsterInstance) -> Iterator[str]:
    """A run's id, with its event logs held open if they are SQLite files.

    Dagster connects anew for each event, and closing a file's last connection writes its whole journal to disk.
    """
    run_id = str(uuid.uuid4())
    instance.all_logs(run_id)  # This creates the run's own file.
    with ExitStack() as connections:
        for name in (run_id, "index"):
            if (path := Path(instance.root_directory, "history", "runs", f"{name}.db")).is_file():
                connections.enter_context(closing(sqlite3.connect(path))).execute("PRAGMA schema_version")
        yield run_id


def report_pulled(ledger: Ledger, studies: Sequence[str]) -> None:
    """Mark the stages that are fresh here as materialized, though no run of this history made them."""
    with open_history(ledger.workspace) as instance:
        for study in studies:
            resolved = Audit(ledger, study).resolved()
            for stage in (STAGES[name] for name in resolved.stages if name in STAGES):
                if ledger.state(entry := Entry.of(stage, resolved)) == "fresh":
                    version = {"dagster/data_version": ledger.version(entry)}
                    event = dg.AssetMaterialization(asset_key(stage), None, {"outcome": "pulled"}, study, version)
                    instance.report_runless_asset_event(event)


def report_checks(instance: dg.DagsterInstance, evaluations: Sequence[dg.AssetCheckEvaluation]) -> None:
    """Outside any run. They get an id of their own, since without one Dagster takes a partition's check only once."""
    own_id = str(uuid.uuid4())
    for evaluation in evaluations:
        kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION.value
        instance.report_dagster_event(dg.DagsterEvent(kind, "audit", event_specific_data=evaluation), own_id)


def delete_runs(workspace: Workspace, studies: Sequence[str]) -> None:
    """With them go their materializations, so that the UI shows these studies as never run."""
    with open_history(workspace) as instance:
        for study in studies:
            for run_id in instance.get_run_ids(dg.RunsFilter(tags={"dagster/partition": study})):
                instance.delete_run(run_id)
        instance.wipe_asset_cached_status([asset_key(stage) for stage in STAGES.values()])
