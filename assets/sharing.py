"""The push to the Hub, as the graph's last asset."""

import dagster as dg

from assets.audit import as_failures, queue
from assets.partitions import studies
from resources.hub import Hub
from resources.store import ArtifactStore


@dg.asset(deps=["report", "summary"], partitions_def=studies, group_name="audit", kinds={"dvc"}, op_tags=queue("cpu"))
def hub_push(store: ArtifactStore, hub: Hub) -> dg.MaterializeResult[None]:
    """Uploads the artifacts that the Hub repo lacks, once `triggerscope push OWNER/NAME` has named one."""
    with as_failures():
        pushed = hub.push(store.audit.ledger)
    if pushed is None:
        return dg.MaterializeResult(metadata={"outcome": "not applicable"})
    return dg.MaterializeResult(metadata={"outcome": "pushed", "repo": pushed[0], "objects uploaded": pushed[1]})
