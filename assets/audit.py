"""One asset for each stage."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from assets.metadata import describe
from assets.partitions import studies
from resources.gpu import Gpu
from resources.store import ArtifactStore
from triggerscope.checks import Check, CheckFailed
from triggerscope.errors import RunError, as_messages
from triggerscope.files import read_json
from triggerscope.pipeline import warm_up
from triggerscope.pipeline.job import owner
from triggerscope.pipeline.plan import ScanRequest
from triggerscope.pipeline.stages import CHECKPOINTS, STAGES, Stage, upstream
from triggerscope.store.audit import Outcome
from triggerscope.store.history import asset_key
from triggerscope.store.ledger import under_dvc_repro
from triggerscope.terminal import note, printable


def queue(name: str, priority: int = 0) -> dict[str, str]:
    return {"dagster-celery/queue": name, "dagster/priority": str(priority)}


@contextmanager
def as_failures() -> Iterator[None]:
    """A problem that has a message is shown as that message."""
    try:
        with as_messages():
            yield
    except RunError as error:
        raise dg.Failure(printable(str(error)), {"exit status": error.exit_status}, allow_retries=False) from None


def _asset(stage: Stage, position: int) -> dg.AssetsDefinition:
    key = asset_key(stage)

    @dg.asset(
        key=key,
        deps=[asset_key(before) for before in upstream(stage)],
        description=stage.description,
        partitions_def=studies,
        code_version=str(stage.version),
        group_name="audit",
        kinds={"pytorch", "gpu"} if stage.gpu else {"python"},
        op_tags=queue("gpu" if stage.gpu else "cpu", -position),
        check_specs=[dg.AssetCheckSpec(name, asset=key) for name in stage.checks],
    )
    def asset(context: dg.AssetExecutionContext, store: ArtifactStore, gpu: Gpu):  # type: ignore[no-untyped-def]
        started = time.monotonic()
        with as_failures():
            try:
                outcome = _refresh(context, stage, store, gpu)
            except CheckFailed as failure:
                if failure.check.name in stage.checks:
                    yield _result(failure.check, dg.AssetCheckSeverity.ERROR)
                raise
            resolved = store.audit.resolved()
            checks = [Check(name, True, "Not applicable to this study.") for name in stage.checks]
            metadata = {}
            if outcome in ("computed", "restored", "up to date"):
                folder = store.audit.workspace.artifacts(owner(stage, resolved))
                first = read_json(folder / stage.outputs[0]) if stage.outputs[0].endswith(".json") else {}
                checks = [Check(**check) for check in first.get("checks", ())]
                metadata = describe(stage, folder, first)
        if outcome != "not applicable":
            took = f" in {time.monotonic() - started:.1f} s" if outcome == "computed" else ""
            note(f"{context.partition_key}: {stage.name} {outcome}{took}")
        results = [_result(check, dg.AssetCheckSeverity.WARN) for check in checks]
        yield dg.MaterializeResult(metadata={"outcome": outcome, **metadata}, check_results=results)

    return asset


def _refresh(context: dg.AssetExecutionContext, stage: Stage, store: ArtifactStore, gpu: Gpu) -> Outcome:
    selected = context.run.asset_selection or {asset_key(each) for each in STAGES.values()}
    # A run of part of the graph still follows the study file as it is now.
    if stage is CHECKPOINTS or not (asset_key(CHECKPOINTS) in selected or under_dvc_repro()):
        store.resolve()
        if selected == {asset_key(STAGES["scan"])} and not store.audit.resolved().scan:
            store.resolve(ScanRequest())
    if stage is not CHECKPOINTS:
        return gpu.refresh(store.audit, stage)
    resolved = store.audit.resolved()
    wanted = asset_key(STAGES["umap_coords"]) in selected and resolved.stages.get("umap_coords", {}).get("n_neighbors")
    if wanted and "umap_coords" in store.audit.stale(resolved):
        warm_up.start(store.audit.workspace)
    return "computed"


def _result(check: Check, severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
    # Descriptions are rendered as Markdown, and a message can quote a user's text.
    details = {"message": dg.MetadataValue.text(printable(check.message))}
    return dg.AssetCheckResult(check_name=check.name, passed=check.passed, severity=severity, metadata=details)


audit_assets = [_asset(stage, position) for position, stage in enumerate(STAGES.values())]
