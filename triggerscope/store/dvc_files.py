"""Reading and editing dvc.yaml and dvc.lock, which may also hold the user's own stages.

They are written by rename, because DVC rewrites them in place, and a kill at that moment would lose every study.
"""

import io
import json
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from triggerscope.errors import RunError
from triggerscope.files import write_text
from triggerscope.store.entries import is_ours

_HEADERS = {
    "dvc.yaml": "# The stages that run `triggerscope stage` are generated. Change a study in data/studies instead.\n",
    "dvc.lock": "schema: '2.0'\n",
}


@lru_cache(4)
def _parse(text: bytes) -> dict[str, Any]:
    return dict(YAML(typ="safe").load(text) or {})


def _document(path: Path) -> dict[str, Any]:
    try:
        return _parse(path.read_bytes()) if path.is_file() else {}
    except (YAMLError, ValueError, TypeError):
        raise RunError(f"{path} is not valid YAML. Finish the merge, or restore it from git.") from None


def stages_in(path: Path) -> dict[str, Any]:
    return dict(_document(path).get("stages") or {})


def edit(path: Path, put: Mapping[str, Any], remove: Collection[str] = ()) -> None:
    """Puts stages of ours in, and takes others of ours out. Whatever else the file holds stays as it is."""
    old, new = stages_in(path), json.loads(json.dumps(put))
    gone = [name for name in remove if is_ours(old.get(name)) and name not in new]
    changed = {name: stage for name, stage in new.items() if old.get(name) != stage}
    if not (gone or changed):
        return
    # YAML 1.2, as DVC reads it: a 1.1 writer leaves a hash such as 12e45… unquoted, to be read as a number.
    all_ours = all(map(is_ours, old.values())) and set(_document(path)) <= {"schema", "stages"}
    writer, text = YAML(typ="safe" if all_ours else "rt"), io.StringIO()
    writer.default_flow_style, writer.width, writer.preserve_quotes = False, 1000, True
    writer.representer.sort_base_mapping_type_on_output = False
    # Only the slower, round-trip reader keeps a user's comments, and their parameters' types and spelling.
    document = {"stages": old} if all_ours else writer.load(path.read_bytes())
    if not document.get("stages"):
        document["stages"] = {}
    for name in gone:
        del document["stages"][name]
    document["stages"].update(changed)
    writer.dump(json.loads(json.dumps(document)) if all_ours else document, text)
    write_text(path, (_HEADERS[path.name] if all_ours else "") + text.getvalue())
