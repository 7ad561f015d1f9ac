"""dvc.yaml and dvc.lock: the one record of what is fresh.

DVC hashes, caches and checks out the files. Stages are built one at a time, so the cost of a question does not grow
with the number of studies.
"""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from dvc.dvcfile import ProjectFile
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage.loader import StageLoader
from dvc.stage.serialize import to_single_stage_lockfile

from triggerscope.errors import RunError
from triggerscope.files import digest, replacing
from triggerscope.store import dvc_files
from triggerscope.store.entries import ARTIFACTS, Entry, folder_of, is_ours, is_run_by_dvc
from triggerscope.store.ownership import Journal
from triggerscope.workspace import Workspace

State = Literal["fresh", "outputs changed", "stale"]
Locked = Mapping[str, dict[str, Any]]
"""Entries of dvc.lock, by name."""


class Ledger:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._lock, self._listing = workspace.root / "dvc.lock", workspace.root / "dvc.yaml"

    @cached_property
    def repo(self) -> Repo:
        # Git is left alone: the workspace's .gitignore already covers every artifact.
        return Repo(str(self.workspace.root), config={"core": {"no_scm": True}}, _wait_for_lock=True)

    @cached_property
    def is_run_by_dvc(self) -> bool:
        """DVC then decides what runs, and records it."""
        return is_run_by_dvc(self.workspace.root, self.listed())

    def recorded(self) -> dict[str, Any]:
        """The lock file's entries that are triggerscope's."""
        return {name: entry for name, entry in dvc_files.stages_in(self._lock).items() if is_ours(entry)}

    def listed(self) -> dict[str, Any]:
        return dvc_files.stages_in(self._listing)

    def names_in(self, folder: str) -> set[str]:
        """Our stages, recorded or only listed, that write to one folder of artifacts."""
        both = [*self.recorded().items(), *self.listed().items()]
        return {name for name, stage in both if is_ours(stage) and folder_of(stage) == folder}

    def _stage(self, entry: Entry, locked: dict[str, Any] | None = None) -> Any:
        project = ProjectFile(self.repo, str(self.workspace.root / "dvc.yaml"))
        files = {key: value for key, value in entry.definition.items() if key != "params"}
        return StageLoader.load_stage(project, entry.name, json.loads(json.dumps(files)), locked)

    def state(self, entry: Entry) -> State:
        locked = self.recorded().get(entry.name)
        if not locked or (locked["cmd"], locked.get("params", {})) != (entry.definition["cmd"], entry.parameters):
            return "stale"
        if {dep["path"] for dep in locked.get("deps", ())} != set(entry.definition.get("deps", ())):
            return "stale"
        if {out["path"] for out in locked["outs"]} != set(entry.outputs):
            return "stale"
        stage = self._stage(entry, locked)
        if any(dep.workspace_status() for dep in stage.deps):
            return "stale"
        return "outputs changed" if any(out.status() for out in stage.outs) else "fresh"

    def inputs(self, entry: Entry) -> list[str | None]:
        """The hashes of a stage's input files as they are now."""
        return [dep.get_hash().value if dep.exists else None for dep in self._stage(entry).deps]

    def object_path(self, md5: str) -> Path:
        return Path(self.repo.cache.local.oid_to_path(md5))

    def is_cached(self, md5: str) -> bool:
        """Read in full, since DVC trusts any read-only object. A damaged one is deleted."""
        path = self.object_path(md5)
        if path.is_file() and not has_md5(path, md5):
            path.unlink()
        return path.is_file()

    def _listed_in(self, md5: str) -> list[dict[str, str]]:
        listing: list[dict[str, str]] = json.loads(self.object_path(md5).read_bytes()) if md5.endswith(".dir") else []
        if any(Path(item["relpath"]).is_absolute() or ".." in Path(item["relpath"]).parts for item in listing):
            raise RunError(f"The folder object {md5} names a file outside its folder, so it is refused.")
        return listing

    def members(self, md5: str) -> list[str]:
        """The objects that a cached folder object lists."""
        return [item["md5"] for item in self._listed_in(md5)]

    def restore(self, entry: Entry) -> bool:
        """Put recorded outputs back from DVC's cache, or into it if only the cache lacks them."""
        locked = self.recorded().get(entry.name)
        if not locked:
            return False
        with self._writing():
            for out in self._stage(entry, locked).outs:
                md5 = out.hash_info.value
                if not md5:
                    return False
                if not out.workspace_status():
                    if out.status():
                        out.commit(relink=False)
                elif not (self.is_cached(md5) and all(map(self.is_cached, self.members(md5)))):
                    return False
                elif md5.endswith(".dir"):
                    self._restore_members(Path(out.fs_path), md5)
                else:
                    out.checkout(force=True)
        return True

    def _restore_members(self, folder: Path, md5: str) -> None:
        """DVC's own checkout would also delete the user's files in the folder."""
        for item in self._listed_in(md5):
            with replacing(folder / item["relpath"]) as target:
                shutil.copyfile(self.object_path(item["md5"]), target)

    def version(self, entry: Entry) -> str:
        """A digest of the hashes that dvc.lock has for a stage's outputs, or will have once DVC has recorded it."""
        if self.is_run_by_dvc:
            return digest({out.def_path: out.get_hash().value for out in self._stage(entry).outs})
        return digest({out["path"]: out["md5"] for out in self.recorded()[entry.name]["outs"]})

    def check_out(self, locked: Locked) -> None:
        """Restore these entries' outputs from the cache."""
        for name, stage in locked.items():
            entry = Entry.as_locked(name, stage)
            _require_inside(entry)
            if not self.restore(entry):
                raise RunError(f"The remote lacks an output of {name}. Ask whoever committed dvc.lock to push.")

    def record(self, entry: Entry, inputs: Sequence[str | None] = ()) -> None:
        """Cache a stage's outputs and mark them as made from `inputs`, the hashes taken when it began."""
        with self._writing():
            stage = self._stage(entry)
            stage.save(run_cache=False)
            if [dep.hash_info.value for dep in stage.deps] != list(inputs):
                raise RunError(f"An input of {entry.name} changed while it ran, so it is not recorded. Run again.")
            for out in stage.outs:
                out.commit(relink=False)
            saved = to_single_stage_lockfile(stage)
            outputs = saved.pop("outs")
            saved.update({"params": entry.parameters} if entry.parameters else {}, outs=outputs)
            Journal(self.workspace, folder_of(entry.definition)).add(out["md5"] for out in outputs)
            self._delete(set(self._files_of(entry.name)) - set(entry.outputs))
            dvc_files.edit(self._lock, {entry.name: saved})
            # A stage that never ran would make a bare `dvc pull` fail.
            dvc_files.edit(self._listing, {entry.name: entry.definition}, set(self.listed()) - set(self.recorded()))

    def relist(self, put: Sequence[Entry] = (), remove: Collection[str] = ()) -> None:
        """Changes dvc.yaml alone. Results stay where they are, and on record."""
        with self._writing():
            dvc_files.edit(self._listing, {entry.name: entry.definition for entry in put}, remove)

    def drop(self, names: Collection[str]) -> None:
        """Deletes these stages and their outputs, which stay in DVC's cache."""
        if not names:
            return
        with self._writing():
            self._delete({path for name in names for path in self._files_of(name)})
            dvc_files.edit(self._listing, {}, names)
            dvc_files.edit(self._lock, {}, names)

    def _files_of(self, name: str) -> Iterator[str]:
        """What a recorded stage made. Format 1 recorded the figures as one folder, whose object lists them."""
        if locked := self.recorded().get(name):
            _require_inside(Entry.as_locked(name, locked))
            for out in locked["outs"]:
                if not out["md5"].endswith(".dir"):
                    yield out["path"]
                elif self.is_cached(out["md5"]):
                    yield from (f"{out['path']}/{item['relpath']}" for item in self._listed_in(out["md5"]))

    def _delete(self, paths: Collection[str]) -> None:
        for path in paths:
            (self.workspace.root / path).unlink(missing_ok=True)
            Journal(self.workspace, PurePosixPath(path).parts[2]).strike([path])
            with suppress(OSError):  # A folder that holds anything else stays.
                (self.workspace.root / path).parent.rmdir()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self.repo.lock:
                yield
        except DvcException as error:
            raise RunError(
                f"DVC could not store the result: {error} Check the free disk space, and run again."
            ) from None

    def close(self) -> None:
        if "repo" in vars(self):
            with suppress(OSError):
                self.repo.close()


def has_md5(path: Path, md5: str) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest() == md5.removesuffix(".dir")


def objects_of(locked: Locked) -> list[str]:
    """The hash of every output."""
    return list(dict.fromkeys(out["md5"] for entry in locked.values() for out in entry["outs"]))


def folders_of(locked: Locked) -> list[str]:
    """The studies, and stems of sweeps, that these entries belong to."""
    return list(dict.fromkeys(map(folder_of, locked.values())))


def _require_inside(entry: Entry) -> None:
    if strange := [path for path in entry.outputs if not path.startswith(f"{ARTIFACTS}/") or ".." in path]:
        raise RunError(f"dvc.lock: {entry.name} names {strange[0]}, outside {ARTIFACTS}, so it is refused.")
