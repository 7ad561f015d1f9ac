"""The Hugging Face dataset repo that artifacts are pushed to."""

import dagster as dg

from triggerscope.store.ledger import Ledger
from triggerscope.store.remote import pushes_to


class Hub(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The repo named by `triggerscope push OWNER/NAME` in this copy of the workspace, if any."""

    def push(self, ledger: Ledger) -> tuple[str, int] | None:
        """The repo, and how many objects were uploaded to it."""
        repo = pushes_to(ledger.workspace)
        if repo is None:
            return None

        from triggerscope.store.hub import push

        return repo, push(ledger, repo)
