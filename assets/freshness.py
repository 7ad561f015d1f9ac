"""The sensor that shows in the UI what dvc.lock says is out of date.

Dagster's own staleness follows materializations, and cannot see that a study's file or checkpoint has changed.
"""

import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData

from assets.checks import UP_TO_DATE, check_metadata
from assets.metadata import links
from triggerscope.errors import RunError
from triggerscope.files import digest
from triggerscope.locks import is_held
from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.stages import CHECKPOINTS, STAGES, owner
from triggerscope.store.audit import Audit
from triggerscope.store.history import asset_key, report_checks
from triggerscope.store.ledger import Ledger
from triggerscope.workspace import Workspace

# Seconds between looks. A look hashes only files that have changed, and never asks the Hub.
_INTERVAL_SECONDS = 10


@dg.sensor(minimum_interval_seconds=_INTERVAL_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
def freshness(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Fails the check `up_to_date` of each asset that a change has outdated, and keeps the links to reports current."""
    workspace, before = Workspace.current(), json.loads(context.cursor or "{}")
    cursor = {}
    events: list[dg.AssetCheckEvaluation | dg.AssetObservation] = []
    with closing(Ledger(workspace)) as ledger:
        for study in workspace.names():
            if is_held(workspace.lock(study)):
                continue
            problems, linked = _look_at(Audit(ledger, study))
            # A run passes the checks again, so what was said before it has to be said anew.
            runs = context.instance.get_run_ids(dg.RunsFilter(tags={"dagster/partition": study}), limit=1)
            cursor[study] = digest(
                [problems, runs, {name: [link.value for link in own.values()] for name, own in linked.items()}]
            )
            if cursor[study] != before.get(study):
                for stage in STAGES.values():
                    events += _events(context.instance, study, stage, problems.get(stage.name), linked.get(stage.name))
    report_checks(context.instance, [event for event in events if isinstance(event, dg.AssetCheckEvaluation)])
    observations = [event for event in events if isinstance(event, dg.AssetObservation)]
    return dg.SensorResult(asset_events=observations, cursor=json.dumps(cursor))


def _look_at(audit: Audit) -> tuple[dict[str, str], dict[str, dict[str, Any]]]:
    """By stage: why it is not up to date, if it is not, and its links."""
    try:
        audit.workspace.study(audit.study)
        if not audit.has_run():
            return {name: "The study has no results on record." for name in STAGES if name != CHECKPOINTS.name}, {}
        resolved = audit.preview(asking="never")[1]
        stale = audit.stale(resolved)
    except RunError as error:
        return dict.fromkeys(STAGES, str(error)), {}
    problems = {name: "It no longer applies to this study." for name in STAGES if name not in resolved.stages}
    problems |= dict.fromkeys(stale, "Out of date: its settings or inputs have changed. Materialize this study again.")
    return problems, {name: links(STAGES[name], owner(STAGES[name], resolved), resolved) for name in resolved.stages}


def _events(
    instance: dg.DagsterInstance, study: str, stage: Stage, problem: str | None, linked: dict[str, Any] | None
) -> Iterator[dg.AssetCheckEvaluation | dg.AssetObservation]:
    key = asset_key(stage)
    records = instance.fetch_materializations(dg.AssetRecordsFilter(key, asset_partitions=[study]), limit=1).records
    # A study that cannot run has never been materialized, and its reason is shown on the first asset.
    if not (records or (problem and stage is CHECKPOINTS)):
        return
    targets = [
        AssetCheckEvaluationTargetMaterializationData(
            storage_id=one.storage_id, run_id=one.run_id, timestamp=one.timestamp
        )
        for one in records
    ]
    metadata = check_metadata(problem or "It follows the study as it now stands.")
    yield dg.AssetCheckEvaluation(
        key, UP_TO_DATE, not problem, metadata, next(iter(targets), None), dg.AssetCheckSeverity.WARN, partition=study
    )
    if records:
        yield dg.AssetObservation(key, partition=study, metadata={"state": problem or "up to date", **(linked or {})})
