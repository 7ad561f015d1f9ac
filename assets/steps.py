"""What every asset's step shares: its queue, its log, its failures, and ending without a materialization."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION

from triggerscope.errors import RunError, as_messages
from triggerscope.terminal import listening, printable


def queue(name: str, priority: int = 0) -> dict[str, str]:
    return {"dagster-celery/queue": name, "dagster/priority": str(priority)}


@contextmanager
def step(context: dg.AssetExecutionContext) -> Iterator[None]:
    """Progress goes to the step's log, and a problem that has a message is shown as that message.

    Nothing may yield inside it: Dagster abandons a step whose event it cannot store, and the block would stay open.
    """
    try:
        with listening(context.log.info), as_messages():
            yield
    except RunError as error:
        raise dg.Failure(printable(str(error)), {"exit status": error.exit_status}, allow_retries=False) from None


def nothing_materialized(context: dg.AssetExecutionContext) -> Iterator[dg.Output[None]]:
    """Dagster skips the dependents of a step with no output. With this one they run, and the asset stays missing."""
    for key in context.selected_asset_keys:
        name = context.assets_def.get_output_name_for_asset_key(key)
        yield dg.Output(None, name, {SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True})
