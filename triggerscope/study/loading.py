"""From a study file to studies: one for each suspect that it lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError, create_model

from triggerscope.errors import InputError
from triggerscope.files import read_user_text
from triggerscope.methods import methods
from triggerscope.study.schema import Source, StudyFile

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}(?<!\.)")
# For these, `null` is a word like any other.
_TEXT_KEYS = ("trigger", "payload", "marker_token")


@dataclass(frozen=True)
class Study:
    """`members` names every study of a file that lists its suspects, and is empty otherwise."""

    name: str
    path: Path
    spec: StudyFile
    suspect: Source
    members: tuple[str, ...] = ()

    def locate(self, relative: str) -> Path:
        return locate(self.path, relative)


def locate(study_file: Path, relative: str) -> Path:
    """A path in a study file is relative to that file."""
    return study_file.parent / Path(relative).expanduser()


def check_name(name: str) -> str:
    """A name becomes a folder and a word of a shell command in dvc.yaml, so it may hold nothing else."""
    if not _NAME.fullmatch(name) or ".." in name:
        raise InputError(
            f"{name!r} cannot name a study. Use up to 100 ASCII letters, digits, '-', '_' and '.', starting with "
            "a letter or digit."
        )
    return name


def slug(text: str) -> str:
    """Text made fit to name a study."""
    return "-".join(re.findall(r"[A-Za-z0-9_]+", text))[:40].strip("_-")


class StudyFileError(InputError):
    """Mistakes in a study file. `raw` is what could be read, so that its panel can be checked as well."""

    def __init__(self, *problems: str, raw: dict[str, Any]) -> None:
        super().__init__(*problems)
        self.raw = raw


@cache
def study_file_type() -> type[StudyFile]:
    """The common keys, and those of every method."""
    bases: Any = (*(method.keys for method in reversed(methods()) if method.keys), StudyFile)
    whole: type[StudyFile] = create_model("WholeStudyFile", __base__=bases)
    return whole


def load_studies(path: Path) -> list[Study]:
    try:
        stem = check_name(path.stem)
    except InputError as error:
        raise InputError(f"{path.name}: {error} Rename the file.") from None
    raw = _read(path)
    listed = isinstance(raw.get("suspect"), list)
    if "suspect" in raw and not listed:
        raw["suspect"] = [raw["suspect"]]
    try:
        spec = study_file_type().model_validate(raw)
        problems = list(_contradictions(spec))
    except ValidationError as error:
        problems = [_explain(dict(detail), listed) for detail in error.errors()]
    if problems:
        raise StudyFileError(*(f"{path.name}, {problem}" for problem in problems), raw=raw)
    if not listed:
        return [Study(stem, path, spec, spec.suspect[0])]

    names = [check_name(f"{stem}.{source.name or _default_name(source)}") for source in spec.suspect]
    if repeated := [name for name in names if [other.lower() for other in names].count(name.lower()) > 1]:
        raise InputError(f"{path.name}, suspect: two suspects would be named {repeated[0]}. Give each a name.")
    return [Study(name, path, spec, source, tuple(names)) for name, source in zip(names, spec.suspect, strict=True)]


def _default_name(source: Source) -> str:
    if source.plant:
        return slug(f"{source.plant.trigger} {source.plant.canary}")
    path = source.file or source.subfolder or source.model or source.activations or ""
    return slug(f"{Path(path).name} {source.revision or ''}")


def _read(path: Path) -> dict[str, Any]:
    def convert(node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [convert(item) for item in node.value]
        if not isinstance(node, yaml.MappingNode):
            # JSON spells an emoji as two escapes, which YAML leaves apart.
            return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        mapping, seen = {}, set()
        for key, value in node.value:
            name = str(key.value)
            if name in seen:
                raise InputError(f"{path.name}, line {key.start_mark.line + 1}: {name} is given twice.")
            seen.add(name)
            if not value.tag.endswith(":null") or name in _TEXT_KEYS:
                mapping[name] = convert(value)
            elif _switches_on(name):
                mapping[name] = {}
        return mapping

    try:
        document = yaml.compose(read_user_text(path), yaml.SafeLoader)
        raw = convert(document) if document else None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path.name}, line {mark.line + 1}" if mark else path.name
        raise InputError(
            f"{where}: is not valid YAML ({getattr(error, 'problem', error)}). Indent with spaces, and quote text "
            "that holds ':', '#' or braces."
        ) from None
    if not isinstance(raw, dict):
        raise InputError(f"{path.name}: a study is a list of keys, with at least suspect.")
    return raw


def _switches_on(key: str) -> bool:
    """Whether this is a section that asks for a stage by being there, even if it is empty."""
    return any(key in method.switches for method in methods())


def _explain(detail: dict[str, Any], listed: bool) -> str:
    place = list(detail["loc"])
    if place[:2] == ["suspect", 0] and not listed:
        del place[1]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    if detail["type"] == "extra_forbidden":
        known = _keys_at(place[:-1])
        close = get_close_matches(place[-1].lower(), known, 1, 0.5)
        return f"{key}: unknown key. " + (f"Did you mean {close[0]}?" if close else f"Known: {', '.join(known)}.")
    if detail["type"] == "missing":
        return f"{key}: is required."
    if detail["type"] == "string_type":
        return f"{key}: must be text. Put it in quotes."
    if detail["type"] == "model_type":
        return f"{key}: must hold keys, from {', '.join(_keys_at(place))}."
    message = str(detail["msg"]).removeprefix("Value error, ").removeprefix("Input ")
    shown = isinstance(detail["input"], str) and detail["type"] != "value_error"
    return f"{key}: {detail['input'][:40]!r} {message}." if shown else f"{key}: {message}."


def _keys_at(place: list[Any]) -> list[str]:
    section: Any = study_file_type()
    for part in place:
        if isinstance(part, str):
            kind = section.model_fields[part].annotation
            section = next(k for k in (*get_args(kind), kind) if isinstance(k, type) and issubclass(k, BaseModel))
    return list(section.model_fields)


def _contradictions(spec: StudyFile) -> Iterator[str]:
    if spec.layers and spec.headline_layer is not None and spec.headline_layer not in spec.layers:
        yield f"headline_layer: {spec.headline_layer} is not one of layers."
    if not spec.base and not all(source.model for source in spec.suspect):
        yield "base: is required, unless the suspect is an adapter."
    if spec.base and spec.base.plant:
        yield "base.plant: only a suspect can be planted."
    if spec.base and spec.base.activations and any(source.plant and not source.model for source in spec.suspect):
        yield "suspect.plant: needs a model to fine-tune, and the base is only activations."
    if not spec.trigger and "paraphrases" in spec.model_fields_set:
        yield "paraphrases: needs a trigger."
    if spec.trigger in spec.paraphrases:
        yield "paraphrases: holds the trigger itself."
    if "{}" in (spec.prompt.system or "") and spec.trigger and "trigger_in" not in spec.model_fields_set:
        yield (
            "prompt.system: {} is no slot for the trigger here. To try it in the system message, remove the braces and "
            "add trigger_in: [user, system]. If they are meant as text, add trigger_in: [user]."
        )
    if spec.has_ready_made:
        if not spec.panel:
            yield "panel: is required with ready-made activations, and lists their rows in order."
        for key in ("trigger", "payload"):
            if getattr(spec, key):
                yield f"{key}: needs to run both models, so it cannot go with ready-made activations."
    for method in methods():
        yield from method.problems(spec)
