"""A study's stages as dvc.yaml and dvc.lock have them."""

import os
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.stages import CHECKPOINTS, STAGES, SUMMARY, inputs_of, outputs_of, owner

COMMAND = "triggerscope stage "
ARTIFACTS = "data/artifacts"
_METRICS = "metrics.json"


@dataclass(frozen=True)
class Entry:
    """One stage of one study. Its one parameter is the digest of its settings. Paths start from the workspace."""

    name: str
    definition: dict[str, Any]
    parameters: dict[str, dict[str, str]]
    outputs: list[str]

    @classmethod
    def of(cls, stage: Stage, resolved: Resolved) -> "Entry":
        if stage is CHECKPOINTS:
            return cls.checkpoints(resolved.study)
        section, study, folder = resolved.stages[stage.name], resolved.study, f"{ARTIFACTS}/{owner(stage, resolved)}"
        inputs = [f"{folder}/{path}" for path in inputs_of(stage, resolved)]
        if stage is SUMMARY:
            study = section["members"][0]
            inputs = [f"{ARTIFACTS}/{member}/{path}" for member in section["members"] for path in stage.inputs]
        outputs = [f"{folder}/{path}" for path in outputs_of(stage, resolved)]
        parameters = {f"{ARTIFACTS}/{study}/resolved.json": {f"stages.{stage.name}.digest": section["digest"]}}
        definition = {
            "cmd": f"{COMMAND}{study} {stage.name}",
            "deps": inputs,
            "params": [{file: list(keys)} for file, keys in parameters.items()],
            "outs": [path for path in outputs if not path.endswith(_METRICS)],
            "metrics": [path for path in outputs if path.endswith(_METRICS)],
        }
        definition = {key: value for key, value in definition.items() if value}
        return cls(entry_name(owner(stage, resolved), stage), definition, parameters, outputs)

    @classmethod
    def checkpoints(cls, study: str) -> "Entry":
        # Its outputs persist, because they hold the identities that stand in for absent weights.
        outputs = [f"{ARTIFACTS}/{study}/{path}" for path in CHECKPOINTS.outputs]
        definition = {
            "cmd": f"{COMMAND}{study} {CHECKPOINTS.name}",
            "outs": [{path: {"persist": True}} for path in outputs],
            "always_changed": True,
        }
        return cls(entry_name(study, CHECKPOINTS), definition, {}, outputs)

    @classmethod
    def as_locked(cls, name: str, locked: dict[str, Any]) -> "Entry":
        """Enough of a recorded stage to restore its outputs, whichever release recorded it."""
        outputs = [out["path"] for out in locked["outs"]]
        return cls(name, {"cmd": locked["cmd"], "outs": outputs}, {}, outputs)

    def unfinished(self) -> "Entry":
        """As a stage that was cut short is recorded, so that DVC too finds it out of date."""
        marked = {file: {key: f"{own[key]} (cut short)" for key in own} for file, own in self.parameters.items()}
        return replace(self, parameters=marked)


def entry_name(study: str, stage: Stage) -> str:
    return f"{study}.{stage.name.replace('/', '_')}"


def entries(resolved: Resolved) -> list[Entry]:
    return [Entry.of(STAGES[name], resolved) for name in resolved.stages if name in STAGES]


def is_ours(stage: Any) -> bool:
    """Of a stage in dvc.yaml or dvc.lock."""
    return isinstance(stage, dict) and str(stage.get("cmd")).startswith(COMMAND)


def folder_of(stage: dict[str, Any]) -> str:
    """The study, or for a summary the study file's stem, that one of our stages writes for."""
    first = stage["outs"][0]
    path = first if isinstance(first, str) else first.get("path") or next(iter(first))
    return [*PurePosixPath(path).parts, "", "", ""][2]


def is_run_by_dvc(root: Path, listed: dict[str, Any]) -> bool:
    """Whether `dvc repro` is running one of our stages here, and so records it. It may be running one of the user's."""
    name = os.environ.get("DVC_STAGE", "").rpartition(":")[2]
    return is_ours(listed.get(name)) and Path(os.environ.get("DVC_ROOT", root)).resolve() == root
