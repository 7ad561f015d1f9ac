"""Which files triggerscope made. It overwrites and deletes no other."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from triggerscope.checks import some
from triggerscope.errors import InputError
from triggerscope.store import dvc_files
from triggerscope.store.entries import Entry, is_ours
from triggerscope.workspace import Workspace


@dataclass(frozen=True)
class Journal:
    """The paths and cache objects that were made for one folder of artifacts, a line each.

    dvc.lock names only the latest, and names nothing of a run that was killed before it could record.
    """

    workspace: Workspace
    folder: str

    @property
    def path(self) -> Path:
        return self.workspace.local / "made" / self.folder

    def lines(self) -> set[str]:
        return set(self.path.read_text().splitlines()) if self.path.is_file() else set()

    def add(self, lines: Iterable[str]) -> None:
        if new := set(lines) - self.lines():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a") as file:
                file.write("".join(f"\n{line}" for line in sorted(new)) + "\n")

    def strike(self, lines: Iterable[str]) -> None:
        if self.path.is_file():
            self.path.write_text("\n".join(sorted(self.lines() - set(lines))))


def require_free(workspace: Workspace, wanted: Iterable[Entry]) -> None:
    """Refuses stages whose names, or whose outputs' places, are the user's."""
    locked, listed = (dvc_files.stages_in(workspace.root / name) for name in ("dvc.lock", "dvc.yaml"))
    outputs = [(out["path"], is_ours(stage)) for stage in locked.values() for out in stage.get("outs") or ()]
    ours, theirs = ({path for path, mine in outputs if mine == side} for side in (True, False))
    taken = []
    for entry in wanted:
        if entry.name in listed and not is_ours(listed[entry.name]):
            raise InputError(f"dvc.yaml has a stage of yours named {entry.name}. Rename it, or rename the study.")
        for path in (path for path in entry.outputs if path not in ours):
            places = {path, *map(str, PurePosixPath(path).parents)}
            is_made = places & ours or path in Journal(workspace, PurePosixPath(path).parts[2]).lines()
            if places & theirs or (os.path.lexists(workspace.root / path) and not is_made):
                taken.append(path)
    if taken:
        raise InputError(
            f"This study would write {some(taken)}, where there is a file or a DVC output that triggerscope did not "
            "make. Move that away, or rename the study."
        )
