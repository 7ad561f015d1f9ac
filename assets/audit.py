"""One asset for each stage."""

import pkgutil
import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from assets.checks import UP_TO_DATE, check_results, check_specs
from assets.metadata import describe
from assets.partitions import studies
from assets.steps import nothing_materialized, queue, step
from resources.store import ArtifactStore
from triggerscope.checks import Check, CheckFailed
from triggerscope.files import read_json
from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.stages import CHECKPOINTS, FINDING, STAGES, owner, upstream
from triggerscope.store.audit import Outcome
from triggerscope.store.entries import Entry
from triggerscope.store.history import asset_key
from triggerscope.store.launch import stage_finished
from triggerscope.terminal import note

_SCAN = STAGES["scan"]


def _asset(stage: Stage, position: int) -> dg.AssetsDefinition:
    # Only a subsettable asset may leave out the result of a check that did not run.
    @dg.multi_asset(
        name=asset_key(stage).to_python_identifier(),
        specs=[
            dg.AssetSpec(
                asset_key(stage),
                deps=[asset_key(before) for before in upstream(stage)],
                description=stage.description,
                partitions_def=studies,
                code_version=str(stage.version),
                kinds={"pytorch", "gpu"} if stage.gpu else {"python"},
            )
        ],
        check_specs=check_specs(stage),
        can_subset=True,
        op_tags=queue("gpu" if stage.gpu else "cpu", -position),
        required_resource_keys={"store", "gpu"} if stage.gpu else {"store"},
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Any]:
        try:
            with step(context):
                events = list(_materialize(context, stage, context.resources.store))
        except dg.Failure as failure:
            if isinstance(cause := failure.__context__, CheckFailed):
                yield from check_results(context, stage, [cause.check], dg.AssetCheckSeverity.ERROR)
            raise
        yield from events

    return asset


def _materialize(context: dg.AssetExecutionContext, stage: Stage, store: ArtifactStore) -> Iterator[Any]:
    started, audit = time.monotonic(), store.audit
    outcome = _refresh(context, stage, store)
    if outcome in ("not applicable", "waiting for the other suspects"):
        context.log.info(f"{stage.name} is {outcome}, so it is not materialized for {audit.study}.")
        yield from nothing_materialized(context)
        return

    resolved = audit.resolved()
    folder = audit.workspace.artifacts(owner(stage, resolved))
    first = read_json(folder / stage.outputs[0]) if stage.outputs[0].endswith(".json") else {}
    took = f" in {time.monotonic() - started:.1f} s" if outcome == "computed" else ""
    note(f"{audit.study}: {stage.name} {outcome}{took}")
    if stage is FINDING:
        note(f"{audit.study}: the finding is {first['finding']}. {first['headline']}.")
    stage_finished(stage)
    freshness = Check(UP_TO_DATE, True, "It follows the study as it now stands.")
    if outcome == "cut short":
        freshness = Check(UP_TO_DATE, False, "Its time budget cut it short. Materialize it again to resume.")
    checks = [freshness, *(Check(**c) for c in first.get("checks", ()))]
    if context.selected_asset_keys:
        yield dg.MaterializeResult(
            metadata={"outcome": outcome, **first.get("runtime", {}), **describe(stage, folder, resolved)},
            data_version=dg.DataVersion(audit.ledger.version(Entry.of(stage, resolved))),
        )
    yield from check_results(context, stage, checks, dg.AssetCheckSeverity.WARN)


def _refresh(context: dg.AssetExecutionContext, stage: Stage, store: ArtifactStore) -> Outcome:
    planned = set(context.run.step_keys_to_execute or [node.name for node in context.job_def.nodes])
    is_in_run = {each.name: asset_key(each).to_python_identifier() in planned for each in STAGES.values()}
    # Part of the graph, or a re-execution, still follows the study file as it is now.
    if stage is CHECKPOINTS or not (is_in_run[CHECKPOINTS.name] or store.audit.ledger.is_run_by_dvc):
        store.resolve()
    if stage is CHECKPOINTS:
        _warm_up(store, [each for each in STAGES.values() if each.warm_up and is_in_run[each.name]])
        return "computed"
    if stage is _SCAN and context.run.asset_selection == {asset_key(_SCAN)} and not store.audit.ledger.is_run_by_dvc:
        store.ask_for_scan()
    return store.audit.refresh(stage, context.resources.gpu.models(store.audit) if stage.gpu else None)


def _warm_up(store: ArtifactStore, stages: list[Stage]) -> None:
    resolved = store.audit.resolved()
    for stage in stages:
        if stage.warm_up and stage.name in store.audit.stale(resolved):
            pkgutil.resolve_name(stage.warm_up)(store.audit.workspace, resolved.stages[stage.name])


audit_assets = [_asset(stage, position) for position, stage in enumerate(STAGES.values())]
