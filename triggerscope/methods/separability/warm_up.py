"""UMAP compiles for about a minute on first use. A side process does that while the models run."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from triggerscope.files import digest
from triggerscope.locks import locked
from triggerscope.workspace import Workspace

_running: list["subprocess.Popen[bytes]"] = []


def _marker(workspace: Workspace) -> Path:
    return workspace.cache / f"umap-{digest([sys.prefix, version('umap-learn'), version('numba')])}"


def start(workspace: Workspace, settings: dict[str, Any]) -> None:
    if settings["n_neighbors"] and not _marker(workspace).exists():
        command = [sys.executable, "-P", "-m", __name__, str(workspace.root)]
        _running.append(subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL))


@contextmanager
def umap_compiled(workspace: Workspace) -> Iterator[None]:
    """Waits for a compilation that is under way, so that it is not done twice."""
    with locked(workspace.lock(".umap")):
        yield
        workspace.cache.mkdir(exist_ok=True)
        _marker(workspace).touch()


def _compile(workspace: Workspace) -> None:
    # It takes only idle processor time, and ends when the pipe from its parent closes.
    if hasattr(os, "nice"):
        os.nice(19)
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    with umap_compiled(workspace):
        if _marker(workspace).exists():
            return
        import numpy as np

        from triggerscope.methods.separability.projections import umap

        points = np.random.default_rng(0).normal(size=(40, 8))
        umap("suspect", points, np.arange(40) < 35, n_neighbors=5, min_dist=0.1, seed=0)


if __name__ == "__main__":
    _compile(Workspace(Path(sys.argv[1])))
