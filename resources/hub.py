"""The Hugging Face dataset repo that artifacts are pushed to."""

import dagster as dg

from triggerscope.store.ledger import Ledger
from triggerscope.store.remote import pushes_to
from triggerscope.store.sharing import push_to_hub


class Hub(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The repo named by `triggerscope push OWNER/NAME` in this copy of the workspace, if any."""

    def push(self, ledger: Ledger) -> str | None:
        """What went where, in words."""
        repo = pushes_to(ledger.workspace)
        return push_to_hub(ledger, repo) if repo else None
