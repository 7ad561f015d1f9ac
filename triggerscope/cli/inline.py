"""The study file that `run --suspect … --base …` writes."""

import os
from pathlib import Path
from typing import Any

import yaml

from triggerscope.errors import InputError
from triggerscope.files import digest, write_text
from triggerscope.roles import ROLES
from triggerscope.study.loading import check_name, slug
from triggerscope.terminal import note
from triggerscope.workspace import Workspace


def write_study(name: str | None, given: dict[str, str]) -> str:
    """Returns the file's path. The same options name the same file, and other options never overwrite it."""
    if not given.get("suspect"):
        raise InputError("--base, --trigger, --payload and --effort go with --suspect. For a study, edit its file.")
    studies = Workspace.current().studies
    models = {role: {"model": _from_study(given[role], studies)} for role in ROLES if role in given}
    content: dict[str, Any] = given | models
    if "effort" in content:
        content["scan"] = {"effort": content.pop("effort")}
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    made_up = slug(f"{Path(given['suspect']).name[:24]} {given.get('trigger') or 'scan'}") or "study"
    path = studies / f"{check_name(name or made_up)}.yaml"
    if not name and path.exists() and path.read_bytes() != text.encode():
        path = path.with_stem(f"{made_up}-{digest(content)[-6:]}")
    if path.exists() and path.read_bytes() != text.encode():
        raise InputError(f"{path} exists and says something else. Run it by name, or choose another name.")
    write_text(path, text)
    note(f"The study is in {os.path.relpath(path)}")
    return str(path)


def _from_study(model: str, studies: Path) -> str:
    """A link such as `latest` stays a link, so that the study follows it when it moves."""
    path = Path(model).expanduser()
    if not (os.path.lexists(path) or model.startswith((".", "/", "~"))):
        return model
    return os.path.relpath(path, studies.resolve())
