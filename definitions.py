"""The Dagster code location."""

import dagster as dg

from assets.audit import audit_assets
from assets.freshness import freshness
from assets.jobs import audit_job, nightly
from assets.sharing import hub_push
from resources.executor import choose_executor
from resources.gpu import Gpu
from resources.hub import Hub
from resources.store import ArtifactStore

defs = dg.Definitions(
    assets=[*audit_assets, hub_push],
    jobs=[audit_job],
    schedules=[nightly],
    sensors=[freshness],
    resources={"gpu": Gpu(), "store": ArtifactStore(), "hub": Hub()},
    executor=choose_executor(),
)
