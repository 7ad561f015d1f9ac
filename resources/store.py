"""The workspace's artifacts, versioned by DVC."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Self

import dagster as dg
from pydantic import PrivateAttr

from triggerscope.pipeline.plan import ScanRequest
from triggerscope.store.audit import Audit
from triggerscope.store.ledger import Ledger
from triggerscope.store.setup import prepare
from triggerscope.workspace import Workspace

PARTITION_TAG = "dagster/partition"


class ArtifactStore(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Holds the study's lock while it is in use: for the run or, on a worker, for the step."""

    _audit: Audit = PrivateAttr()
    _is_resolved: bool = PrivateAttr(default=False)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        assert context.run
        workspace = Workspace.current()
        prepare(workspace)
        with closing(Ledger(workspace)) as ledger:
            self._audit = Audit(ledger, context.run.tags[PARTITION_TAG])
            with self._audit.lock():
                yield self

    @property
    def audit(self) -> Audit:
        return self._audit

    def resolve(self, scan: ScanRequest | None = None) -> None:
        """Read the study file, once."""
        if scan or not self._is_resolved:
            self._audit.resolve(scan)
            self._is_resolved = True
