"""Content hashes of local checkpoints."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from triggerscope.files import digest, write_text


def content_hash(path: Path, names: Sequence[str], cache: Path) -> str:
    """Of the named files in a folder or, with no names, of the file at `path`."""
    return digest({name: _file_hash(path / name, cache) for name in names or [""]})


def _file_hash(file: Path, cache: Path) -> str:
    """A file is read again whenever its change time moves, which no overwrite can hide."""
    stat = file.stat()
    memo = cache / "hashes" / digest([str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    if memo.is_file():
        return memo.read_text()
    with file.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    with suppress(OSError):  # A read-only workspace can still be asked for its status.
        write_text(memo, found)
    return found
