"""dvc.yaml and dvc.lock: the one record of what is fresh.

DVC hashes, caches and checks out the files. The two YAML files are written here, by rename, because
DVC rewrites them in place, and a kill at that moment would lose the record of every study. Stages
are built one at a time, so the cost of a question does not grow with the number of studies.
"""

import hashlib
import io
import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from dvc.dvcfile import ProjectFile
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage.loader import StageLoader
from dvc.stage.serialize import to_single_stage_lockfile
from dvc.utils.serialize import modify_yaml
from ruamel.yaml import YAML, YAMLError

from triggerscope.errors import RunError
from triggerscope.files import replacing, write_text
from triggerscope.pipeline.job import owner
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.stages import CHECKPOINTS, PRODUCER, STAGES, SUMMARY, Stage
from triggerscope.workspace import Workspace

State = Literal["fresh", "outputs changed", "stale"]

_COMMAND = "triggerscope stage "
_HEADER = "# The stages that run `triggerscope stage` are generated. Change a study in data/studies instead.\n"


@dataclass(frozen=True)
class Entry:
    """One stage of one study, as dvc.yaml has it. Its one parameter is the digest of its settings."""

    name: str
    definition: dict[str, Any]
    parameters: dict[str, dict[str, str]]

    @classmethod
    def of(cls, stage: Stage, resolved: Resolved) -> "Entry":
        section, study = resolved.stages[stage.name], resolved.study
        folder = f"data/artifacts/{owner(stage, resolved)}"
        inputs = [f"{folder}/{path}" for path in stage.inputs if PRODUCER[path].name in resolved.stages]
        if stage is SUMMARY:
            study = section["members"][0]
            inputs = [f"data/artifacts/{member}/{path}" for member in section["members"] for path in stage.inputs]
        name = entry_name(owner(stage, resolved), stage)
        if stage is CHECKPOINTS:
            return cls.checkpoints(study)
        parameters = {f"data/artifacts/{study}/resolved.json": {f"stages.{stage.name}.digest": section["digest"]}}
        definition = {
            "cmd": f"{_COMMAND}{study} {stage.name}",
            "deps": inputs,
            "params": [{file: list(keys)} for file, keys in parameters.items()],
            "outs": [f"{folder}/{path}" for path in stage.outputs if path != "metrics.json"],
            "metrics": [f"{folder}/{path}" for path in stage.outputs if path == "metrics.json"],
        }
        return cls(name, {key: value for key, value in definition.items() if value}, parameters)

    @classmethod
    def checkpoints(cls, study: str) -> "Entry":
        # Its outputs persist, because they hold the identities that stand in for absent weights.
        outputs = [{f"data/artifacts/{study}/{path}": {"persist": True}} for path in CHECKPOINTS.outputs]
        definition = {"cmd": f"{_COMMAND}{study} {CHECKPOINTS.name}", "outs": outputs, "always_changed": True}
        return cls(entry_name(study, CHECKPOINTS), definition, {})


def entry_name(study: str, stage: Stage) -> str:
    return f"{study}.{stage.name.replace('/', '_')}"


def entries(resolved: Resolved) -> list[Entry]:
    return [Entry.of(STAGES[name], resolved) for name in resolved.stages]


@lru_cache(4)
def _parse(text: bytes) -> dict[str, Any]:
    return dict(YAML(typ="safe").load(text) or {})


def _dump(data: dict[str, Any]) -> str:
    # YAML 1.2, as DVC reads it: a 1.1 writer leaves a hash such as 12e45… unquoted, to be read as a number.
    writer, text = YAML(typ="safe"), io.StringIO()
    writer.default_flow_style, writer.width = False, 1000
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(json.loads(json.dumps(data)), text)
    return text.getvalue()


class Ledger:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @cached_property
    def repo(self) -> Repo:
        # Git is left alone: the workspace's .gitignore already covers every artifact.
        return Repo(str(self.workspace.root), config={"core": {"no_scm": True}}, _wait_for_lock=True)

    def _file(self, name: str) -> dict[str, Any]:
        path = self.workspace.root / name
        try:
            return _parse(path.read_bytes()) if path.is_file() else {}
        except (YAMLError, ValueError, TypeError):
            raise RunError(f"{path} is not valid YAML. Finish the merge, or restore it from git.") from None

    def recorded(self) -> dict[str, Any]:
        """The lock file's entries that are triggerscope's."""
        stages = self._file("dvc.lock").get("stages") or {}
        return {name: entry for name, entry in stages.items() if _is_ours(entry)}

    def objects(self) -> list[str]:
        """The hash of every recorded output."""
        return list(dict.fromkeys(out["md5"] for entry in self.recorded().values() for out in entry["outs"]))

    def listed(self) -> dict[str, Any]:
        return dict(self._file("dvc.yaml").get("stages") or {})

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

    def members(self, md5: str) -> list[str]:
        """The objects that a cached folder object lists."""
        listing = json.loads(self.object_path(md5).read_bytes()) if md5.endswith(".dir") else []
        if any(Path(item["relpath"]).is_absolute() or ".." in Path(item["relpath"]).parts for item in listing):
            raise RunError(f"The folder object {md5} names a file outside its folder, so it is refused.")
        return [item["md5"] for item in listing]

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
                elif self.is_cached(md5) and all(map(self.is_cached, self.members(md5))):
                    out.checkout(force=True)
                else:
                    return False
        return True

    def check_out(self) -> list[str]:
        """Restore every recorded output from the cache, and return the studies that have any."""
        studies = []
        for name, locked in self.recorded().items():
            outputs = [out["path"] for out in locked["outs"]]
            if strange := [path for path in outputs if not path.startswith("data/artifacts/") or ".." in path]:
                raise RunError(f"dvc.lock: {name} names {strange[0]}, outside data/artifacts, so it is refused.")
            if not self.restore(Entry(name, {"cmd": locked["cmd"], "outs": outputs}, {})):
                raise RunError(f"The remote lacks an output of {name}. Ask whoever committed dvc.lock to push.")
            studies += [Path(outputs[0]).parent.name] if name.endswith(f".{CHECKPOINTS.name}") else []
        return studies

    def record(self, entry: Entry, inputs: Sequence[str | None] = (), obsolete: Collection[str] = ()) -> None:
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
            lock = self._file("dvc.lock")
            kept = {name: old for name, old in (lock.get("stages") or {}).items() if name not in obsolete}
            stages = {**kept, entry.name: json.loads(json.dumps(saved))}
            if stages != lock.get("stages"):
                write_text(self.workspace.root / "dvc.lock", _dump({"schema": "2.0", **lock, "stages": stages}))
            self.relist([entry], keep=stages)

    def relist(self, new: Sequence[Entry], keep: Collection[str]) -> None:
        """Write dvc.yaml with these entries, the generated stages named in `keep`, and the user's own."""
        listed = self.listed()
        stages = {name: old for name, old in listed.items() if name in keep or not _is_ours(old)}
        stages.update({entry.name: entry.definition for entry in new})
        if stages == listed:
            return
        path = self.workspace.root / "dvc.yaml"
        if all(map(_is_ours, listed.values())) and set(self._file("dvc.yaml")) <= {"stages"}:
            write_text(path, _HEADER + _dump({"stages": stages}))
            return
        # A file with stages of the user's own keeps its comments and layout.
        with replacing(path) as temporary:
            temporary.write_bytes(path.read_bytes())
            with modify_yaml(temporary) as data:
                own = data.setdefault("stages", {})
                for name in set(own) - set(stages):
                    del own[name]
                own.update({name: stage for name, stage in stages.items() if listed.get(name) != stage})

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


def _is_ours(stage: dict[str, Any]) -> bool:
    return str(stage.get("cmd")).startswith(_COMMAND)


def under_dvc_repro() -> bool:
    """DVC then decides what runs, and records it."""
    return "DVC_STAGE" in os.environ
