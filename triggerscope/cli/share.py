"""`push` and `pull`."""

import re
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing

from dvc.exceptions import DvcException

from triggerscope.errors import InputError, RunError
from triggerscope.store import hub, remote
from triggerscope.store.ledger import Ledger
from triggerscope.store.setup import prepare
from triggerscope.terminal import say
from triggerscope.workspace import Workspace


def push(arguments: Namespace) -> None:
    workspace = Workspace.current()
    if arguments.repo and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", arguments.repo, re.ASCII):
        raise InputError(f"{arguments.repo!r} is not a Hub repo's name, which looks like OWNER/NAME.")
    with closing(_ledger(workspace, "Run a study first.")) as ledger:
        repo = arguments.repo or _hub_repo(workspace, "Name a Hub repo: `triggerscope push OWNER/NAME`.")
        if repo is None:
            say(f"Pushed {_through_dvc(ledger, ledger.repo.push)} files to the DVC remote.")
            return
        count = hub.push(ledger, repo, public=arguments.public)
    if arguments.repo:
        remote.push_after_runs(workspace, repo)
    say(f"Pushed {count} files to {repo}. Commit dvc.yaml, dvc.lock, .dvc and data, so that others can pull them.")


def pull(_arguments: Namespace) -> None:
    from triggerscope.store.history import report_pulled

    workspace = Workspace.current()
    with closing(_ledger(workspace, "Clone a workspace whose dvc.lock is committed.")) as ledger:
        repo = _hub_repo(workspace, "Whoever ran the studies has to push them, and commit .dvc/config.")
        count = hub.fetch(ledger, repo) if repo else _through_dvc(ledger, ledger.repo.fetch)
        studies = ledger.check_out()
        report_pulled(ledger, studies)
    say(f"Pulled {count} files. Here now: {', '.join(studies)}.")


def _ledger(workspace: Workspace, advice: str) -> Ledger:
    ledger = Ledger(workspace)
    if not ledger.recorded():
        raise InputError(f"{workspace.root} has no results on record in dvc.lock. {advice}")
    prepare(workspace)
    return ledger


def _hub_repo(workspace: Workspace, advice: str) -> str | None:
    """None where the default remote is an ordinary one."""
    name = remote.default_remote(workspace)
    if name is None:
        raise InputError(f"No remote is set up. {advice}")
    return remote.configured_repo(workspace) if name == remote.NAME else None


def _through_dvc(ledger: Ledger, transfer: Callable[..., int]) -> int:
    try:
        return transfer(targets=list(ledger.recorded()))
    except DvcException as error:
        raise RunError(f"DVC could not reach every file of the remote: {error}") from None
