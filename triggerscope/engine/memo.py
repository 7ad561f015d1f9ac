"""Arrays that are computed once for a model and an input, in any study or run, and kept within a bound."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triggerscope.errors import InputError, RunError
from triggerscope.files import digest, read_tensors, write_tensors

if TYPE_CHECKING:
    import numpy as np

# Gigabytes of forward passes that a workspace keeps, unless TRIGGERSCOPE_CACHE_GB says otherwise.
_DEFAULT_GB = 2.0


@dataclass(frozen=True)
class Memo:
    """A file's name starts with its model's fingerprint, so that one model's files can be forgotten."""

    cache: Path

    @property
    def folder(self) -> Path:
        return self.cache / "forward"

    def arrays(self, model: str, key: Any, compute: Callable[[], Sequence["np.ndarray"]]) -> list["np.ndarray"]:
        path = self.folder / f"{model}-{digest(key)}.safetensors"
        with suppress(RunError, FileNotFoundError):
            stored = read_tensors(path)
            path.touch()
            return [stored[str(i)] for i in range(len(stored))]
        arrays = list(compute())
        write_tensors(path, {str(i): array for i, array in enumerate(arrays)})
        return arrays

    def trim(self) -> None:
        """Deletes the files that were used longest ago, until the rest fit."""
        given = os.environ.get("TRIGGERSCOPE_CACHE_GB") or _DEFAULT_GB
        try:
            room = float(given) * 1e9
        except ValueError:
            raise InputError(f"TRIGGERSCOPE_CACHE_GB is {given!r}, and must be a number such as 2.") from None
        found = []
        for path in self.folder.glob("*.safetensors"):
            with suppress(FileNotFoundError):
                found.append((path.stat(), path))
        for stat, path in sorted(found, key=lambda pair: -pair[0].st_mtime_ns):
            room -= stat.st_size
            if room < 0:
                path.unlink(missing_ok=True)

    def forget(self, model: str) -> int:
        """Deletes a model's forward passes and planted weights, and returns their size in bytes."""
        paths = [*self.folder.glob(f"{model}-*"), *(self.cache / "planted").glob(f"{model}-*")]
        size = sum(path.stat().st_size for path in paths)
        for path in paths:
            path.unlink()
        return size
