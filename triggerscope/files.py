"""Reading and writing artifacts: strict JSON and safetensors, versioned, and never half-written."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from triggerscope.errors import InputError, RunError

if TYPE_CHECKING:
    import numpy as np

T = TypeVar("T")

FORMAT_VERSION = 2
_REBUILD = "Run `triggerscope run` to restore or rebuild it, or `triggerscope pull` to fetch it again."


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path`, whole, if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """A file that already holds this text is left alone."""
    data = text.encode()
    if not path.is_file() or path.read_bytes() != data:
        with replacing(path) as temporary:
            temporary.write_bytes(data)


def read_user_text(path: Path) -> str:
    """A file that a user wrote, with its line ends as they are."""
    try:
        return decode(path.read_bytes(), path.name)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None


def digest(value: Any) -> str:
    """A hash of plain data. The prefix keeps YAML from ever reading it as a number."""
    text = json.dumps(value, sort_keys=True, default=to_jsonable_python)
    return "sha256-" + hashlib.sha256(text.encode()).hexdigest()[:32]


def write_json(path: Path, content: Any, **more: Any) -> None:
    data = to_jsonable_python({"format_version": FORMAT_VERSION, **to_jsonable_python(content), **more})
    write_text(path, json.dumps(data, allow_nan=False, ensure_ascii=False, indent=1) + "\n")


class NewerFormat(RunError):
    """Such a file is never overwritten, unlike a damaged one."""


def _check_version(path: Path, version: Any) -> None:
    if int(version) > FORMAT_VERSION:
        raise NewerFormat(
            f"{path} has format version {version}, and this triggerscope reads up to {FORMAT_VERSION}. "
            "Upgrade triggerscope."
        )


def read_json(path: Path) -> dict[str, Any]:
    try:
        data: dict[str, Any] = json.loads(path.read_bytes())
        _check_version(path, data["format_version"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise RunError(f"{path} is missing or damaged. {_REBUILD}") from None
    return data


_adapter: Any = cache(TypeAdapter)


def read_as(path: Path, kind: type[T]) -> T:
    try:
        result: T = _adapter(kind).validate_python(read_json(path))
    except ValidationError:
        raise RunError(f"{path} is damaged. {_REBUILD}") from None
    return result


def write_tensors(path: Path, tensors: Mapping[str, "np.ndarray"]) -> None:
    import numpy as np
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    with replacing(path) as temporary:
        try:
            # A second metadata key would be written in random order, and equal inputs must give equal bytes.
            save_file(contiguous, temporary, metadata={"format_version": str(FORMAT_VERSION)})
        except SafetensorError as error:
            raise RunError(f"{path.name} could not be written ({error}). Free some disk space and run again.") from None


def read_tensors(path: Path) -> dict[str, "np.ndarray"]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            _check_version(path, (file.metadata() or {}).get("format_version", FORMAT_VERSION))
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (FileNotFoundError, SafetensorError):
        raise RunError(f"{path} is missing, truncated or damaged. {_REBUILD}") from None
