"""Each stage's checks as Dagster's, one result for each study."""

import warnings
from collections.abc import Iterable, Iterator

import dagster as dg

from assets.partitions import studies
from triggerscope.checks import Check
from triggerscope.pipeline.method import Stage
from triggerscope.store.history import asset_key
from triggerscope.terminal import printable

UP_TO_DATE = "up_to_date"
_DESCRIPTIONS = {UP_TO_DATE: "Fails for a study whose file, panel or checkpoints have changed since this was computed."}


def check_specs(stage: Stage) -> list[dg.AssetCheckSpec]:
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(name, asset=asset_key(stage), description=_DESCRIPTIONS.get(name), partitions_def=studies)
            for name in (UP_TO_DATE, *stage.checks)
        ]


def check_metadata(message: str) -> dict[str, dg.MetadataValue[str]]:
    """Descriptions are rendered as Markdown, and a message can quote a user's text."""
    return {"message": dg.MetadataValue.text(printable(message))}


def check_results(
    context: dg.AssetExecutionContext, stage: Stage, checks: Iterable[Check], severity: dg.AssetCheckSeverity
) -> Iterator[dg.AssetCheckResult]:
    """A check that could not be run gets no result, so that it never shows as passed."""
    for check in checks:
        if (
            check.passed is not None
            and dg.AssetCheckKey(asset_key(stage), check.name) in context.selected_asset_check_keys
        ):
            yield dg.AssetCheckResult(
                check_name=check.name, passed=check.passed, severity=severity, metadata=check_metadata(check.message)
            )
