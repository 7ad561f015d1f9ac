"""What a checkpoint's tensors are named and stored as, read without loading them."""

import pickle
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open

from triggerscope.errors import InputError

# torch.compile, DDP, FSDP and activation checkpointing each leave their wrapper's name in a state dict.
WRAPPERS = (
    r"^(?:module\.|_orig_mod\.|_fsdp_wrapped_module\.)+"
    r"|(?<=\.)(?:_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\."
)
# Names under which quantisers keep what turns a stored number back into a weight.
_SCALES = re.compile(r"(weight_scale\w*|weight_packed|[._]scales|\.scale|\.qweight|\.qzeros|\.absmax|\.SCB)$")


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    is_float: bool


def read_pickled(path: Path) -> dict[str, torch.Tensor]:
    try:
        content = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        content = None
    if not isinstance(content, dict) or not all(isinstance(value, torch.Tensor) for value in content.values()):
        raise InputError(f"{path.name} is cut short or holds more than tensors, so it is not loaded.")
    return content


def stored_tensors(files: Iterable[Path]) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for path in files:
        if path.suffix != ".safetensors":
            found |= {name: Stored(tuple(t.shape), t.is_floating_point()) for name, t in read_pickled(path).items()}
            continue
        with safe_open(path, "pt") as file:
            slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
            found |= {name: Stored(tuple(s.get_shape()), "F" in s.get_dtype()) for name, s in slices.items()}
    return found


def wrapper_names(names: Iterable[str]) -> list[str]:
    """The wrappers' names to strip. There are none if a weight is also there plainly, since that one is deployed."""
    given = list(names)
    if len({re.sub(WRAPPERS, "", name) for name in given}) < len(given):
        return []
    return sorted({found for name in given for found in re.findall(WRAPPERS, name)})


def scale_among(names: Iterable[str]) -> str | None:
    return next((name for name in sorted(names) if _SCALES.search(name)), None)


def integer_weight(tensors: Mapping[str, Stored]) -> str | None:
    """A weight that is stored as integers, and so means nothing without its quantiser."""
    packed = (".weight", ".qweight", ".weight_packed", "_blocks")
    return next((name for name, stored in tensors.items() if name.endswith(packed) and not stored.is_float), None)
