"""`forget`."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from triggerscope.errors import InputError
from triggerscope.store import forgetting
from triggerscope.store.audit import Audit
from triggerscope.store.history import delete_runs
from triggerscope.store.ledger import Ledger, folders_of
from triggerscope.study.loading import check_name
from triggerscope.terminal import say
from triggerscope.workspace import Workspace


def forget(wanted: str) -> None:
    """A file's stem stands for all the suspects that it lists or once listed."""
    workspace = Workspace.current()
    name = check_name(Path(wanted).stem if wanted.lower().endswith((".yaml", ".yml")) else wanted)
    with closing(Ledger(workspace)) as ledger, ExitStack() as locks:
        recorded, files = folders_of(ledger.recorded()), workspace.study_files()
        # A longer stem that has a file of its own, such as run.v2 beside run, is another study.
        others = [stem for stem in files if stem.startswith(f"{name}.")]
        folders = [
            folder for folder in recorded if _is_under(folder, name) and not any(_is_under(folder, x) for x in others)
        ]
        if not folders:
            raise InputError(f"There are no results named {name}. There are: {', '.join(recorded) or 'none'}.")
        for folder in sorted(folders, reverse=True):
            locks.enter_context(Audit(ledger, folder).lock())
        # A sweep's summary would keep showing the forgotten suspect.
        summaries = [
            folder for folder in recorded if name.startswith(f"{folder}.") and f"{folder}.summary" in ledger.recorded()
        ]
        freed = forgetting.forget(ledger, [*folders, *(summaries if name not in files else [])])
        delete_runs(workspace, folders)
    workspace.disown(name)
    say(f"Forgot {', '.join(folders)}, which freed {freed / 1e6:,.1f} MB. What was already pushed stays on its remote.")
    if name in files:
        say(f"The study file {os.path.relpath(files[name])} is still there. Delete it if you no longer want it.")


def _is_under(folder: str, stem: str) -> bool:
    return folder == stem or folder.startswith(f"{stem}.")
