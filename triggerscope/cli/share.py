"""`push` and `pull`."""

import re
from collections.abc import Callable
from contextlib import closing

from dvc.exceptions import DvcException

from triggerscope.errors import InputError, RunError
from triggerscope.store import hub, remote, sharing
from triggerscope.store.ledger import Ledger, Locked, folders_of
from triggerscope.store.setup import prepare
from triggerscope.terminal import say
from triggerscope.workspace import Workspace


def push(named: str | None, *, public: bool) -> None:
    workspace = Workspace.current()
    if named and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", named, re.ASCII):
        raise InputError(f"{named!r} is not a Hub repo's name, which looks like OWNER/NAME.")
    with closing(_ledger(workspace, "Run a study first.")) as ledger:
        if named:
            said = sharing.push_to_hub(ledger, named, public=public)
            remote.push_after_runs(workspace, named)
        elif other := _other_default(workspace):
            locked = sharing.to_push(ledger)
            count = _through_dvc(ledger.repo.push, locked)
            said = f"Pushed {count} files of {', '.join(folders_of(locked)) or 'no study'} to the DVC remote {other}."
        elif repo := remote.configured_repo(workspace):
            said = sharing.push_to_hub(ledger, repo, public=public)
        else:
            raise InputError("No remote is set up. Name a Hub repo: `triggerscope push OWNER/NAME`.")
    say(f"{said} Commit dvc.yaml, dvc.lock, .dvc and data, so that others can pull them.")


def pull() -> None:
    """From the default remote, and from the Hub repo whatever that one lacks."""
    from triggerscope.store.history import report_pulled

    workspace = Workspace.current()
    with closing(_ledger(workspace, "Clone a workspace whose dvc.lock is committed.")) as ledger:
        other, repo, locked = _other_default(workspace), remote.configured_repo(workspace), sharing.to_pull(ledger)
        if not (other or repo):
            raise InputError("No remote is set up. Whoever ran the studies has to push them, and commit .dvc/config.")
        try:
            count = _through_dvc(ledger.repo.fetch, locked) if other else 0
        except RunError:
            if not repo:
                raise
            count = 0
        if repo:
            count += hub.fetch(ledger, locked, repo)
        ledger.check_out(locked)
        studies = [folder for folder in folders_of(locked) if f"{folder}.checkpoints" in locked]
        report_pulled(ledger, studies)
    say(f"Pulled {count} files. Here now: {', '.join(studies)}.")


def _ledger(workspace: Workspace, advice: str) -> Ledger:
    ledger = Ledger(workspace)
    if not ledger.recorded():
        raise InputError(f"{workspace.root} has no results on record in dvc.lock. {advice}")
    prepare(workspace)
    return ledger


def _other_default(workspace: Workspace) -> str | None:
    """The default remote, unless that is our Hub repo."""
    default = remote.default_remote(workspace)
    return None if default == remote.name(workspace) else default


def _through_dvc(transfer: Callable[..., int], locked: Locked) -> int:
    try:
        # With no target at all, DVC would transfer the user's own outputs.
        return transfer(targets=list(locked)) if locked else 0
    except DvcException as error:
        raise RunError(f"DVC could not reach every file of the remote: {error}") from None
