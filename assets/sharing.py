"""The push to the Hub, as the graph's last asset."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from assets.partitions import studies
from assets.steps import nothing_materialized, queue, step
from resources.hub import Hub
from resources.store import ArtifactStore
from triggerscope.files import digest
from triggerscope.store.ledger import objects_of


@dg.asset(deps=["report", "summary"], partitions_def=studies, kinds={"dvc"}, op_tags=queue("cpu"))
def hub_push(context: dg.AssetExecutionContext, store: ArtifactStore, hub: Hub) -> Iterator[Any]:
    """Uploads the artifacts that the Hub repo lacks, once `triggerscope push OWNER/NAME` has named one."""
    with step(context):
        pushed = hub.push(store.audit.ledger)
    if pushed is None:
        context.log.info("No repo has been named, so nothing is pushed.")
        yield from nothing_materialized(context)
        return
    version = dg.DataVersion(digest(sorted(objects_of(store.audit.ledger.recorded()))))
    yield dg.MaterializeResult(metadata={"outcome": pushed}, data_version=version)
