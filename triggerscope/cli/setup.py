"""`init` and `worker`."""

import os
from pathlib import Path

from triggerscope.errors import InputError
from triggerscope.store.setup import add_examples, prepare
from triggerscope.terminal import say
from triggerscope.workspace import Workspace

_QUEUES = ("gpu", "cpu")


def init(folder: str) -> None:
    workspace = Workspace(Path(folder).resolve())
    if workspace.root.is_file():
        raise InputError(f"{folder} is a file, not a folder.")
    prepare(workspace)
    add_examples(workspace)
    say(f"{workspace.root} is a workspace, with the studies {', '.join(workspace.names())}.")
    say("In that folder, `triggerscope run` audits the canary.")


def worker(queues: list[str]) -> None:
    from triggerscope.store.history import broker, home

    if unknown := set(queues) - set(_QUEUES):
        raise InputError(f"--queue is gpu or cpu, not {unknown.pop()!r}.")
    if not broker():
        raise InputError("Set TRIGGERSCOPE_BROKER to the broker's address, such as redis://HOST:6379/0.")
    workspace = Workspace.current()
    home(workspace)
    os.environ["TRIGGERSCOPE_WORKSPACE"] = str(workspace.root)

    from triggerscope.store.cluster import serve

    serve(queues or _QUEUES)
