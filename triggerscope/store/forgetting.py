"""Removes a study's results, and frees the disk space that only it uses."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from triggerscope.engine.memo import Memo
from triggerscope.errors import RunError
from triggerscope.store.audit import Audit
from triggerscope.store.entries import ARTIFACTS
from triggerscope.store.ledger import Ledger, folders_of, objects_of
from triggerscope.store.ownership import Journal

_MD5 = re.compile(r"[0-9a-f]{32}(?:\.dir)?")


def forget(ledger: Ledger, folders: list[str]) -> int:
    """Returns the bytes freed. Files that triggerscope did not make stay where they are."""
    workspace = ledger.workspace
    models = {model for folder in folders for model in _models(ledger, folder)}
    journals = [Journal(workspace, folder) for folder in folders]
    names = {name for folder in folders for name in ledger.names_in(folder)}
    made = {line for journal in journals for line in journal.lines()}
    objects = {
        *objects_of({name: stage for name, stage in ledger.recorded().items() if name in names}),
        *filter(_MD5.fullmatch, made),
    }
    objects |= _members(ledger, objects)

    places = [workspace.artifacts(folder) for folder in folders]
    freed = sum(map(_size, places))
    ledger.drop(names)
    for path in (line for line in made if line.startswith(f"{ARTIFACTS}/")):
        (workspace.root / path).unlink(missing_ok=True)
    for place, journal in zip(places, journals, strict=True):
        for scratch in place.glob(".*.tmp"):
            shutil.rmtree(scratch, ignore_errors=True)
        for empty in (*place.glob("*/"), place):
            with suppress(OSError):
                empty.rmdir()
        journal.path.unlink(missing_ok=True)
    freed -= sum(map(_size, places))

    for md5 in objects - _in_use(ledger):
        freed += _size(ledger.object_path(md5))
        ledger.object_path(md5).unlink(missing_ok=True)
    models -= {model for folder in folders_of(ledger.recorded()) for model in _models(ledger, folder)}
    return freed + sum(Memo(workspace.cache).forget(model) for model in models)


def _models(ledger: Ledger, folder: str) -> list[str]:
    with suppress(RunError):
        return [identity.fingerprint for identity in Audit(ledger, folder).resolved().models.values()]
    return []


def _members(ledger: Ledger, objects: set[str]) -> set[str]:
    return {
        member for md5 in objects if md5.endswith(".dir") and ledger.is_cached(md5) for member in ledger.members(md5)
    }


def _in_use(ledger: Ledger) -> set[str]:
    """Equal files are one object, so another study or the user's own pipeline may name one of ours."""
    root = ledger.workspace.root
    files = [path for pattern in ("dvc.lock", "*.dvc") for path in root.rglob(pattern) if path.is_file()]
    named = {md5 for path in files for md5 in _MD5.findall(path.read_text(errors="replace"))}
    return named | _members(ledger, named)


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
