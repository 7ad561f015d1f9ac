"""The workspace's artifacts, versioned by DVC."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Self

import dagster as dg
from pydantic import PrivateAttr

from triggerscope.pipeline.stages import STAGES, upstream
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

    def resolve(self) -> None:
        """Read the study file, once."""
        if not self._is_resolved:
            self._audit.resolve()
            self._is_resolved = True

    def ask_for_scan(self) -> None:
        """Of the vocabulary, if the study has none yet. The comparison of files that it reads comes with it."""
        if "scan" not in self._audit.resolved().stages:
            self._audit.resolve([None])
        for before in upstream(STAGES["scan"])[1:]:
            self._audit.refresh(before)
