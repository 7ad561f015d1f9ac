"""The device that models run on: which one, in what precision, and held by one model at a time."""

import getpass
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from triggerscope.errors import InputError
from triggerscope.locks import locked


def pick_device(wanted: str) -> str:
    """`cuda` stands for every visible card, and `cuda:1` for one."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(name for name, present in available.items() if present)
    card = re.fullmatch(r"cuda:(\d+)", wanted)
    if not (int(card[1]) < torch.cuda.device_count() if card else available.get(wanted)):
        here = ", ".join(name for name, present in available.items() if present)
        raise InputError(f"Device {wanted!r} is not available. This machine has: auto, {here}.")
    return wanted


def pick_dtype(wanted: str, device: str) -> torch.dtype:
    """Never float16 unless asked: it overflows on the large activations that most models have."""
    if wanted == "auto":
        native = device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)
        wanted = "bfloat16" if native else "float32"
    dtype: torch.dtype = getattr(torch, wanted)
    return dtype


def default_device() -> str:
    return os.environ.get("TRIGGERSCOPE_DEVICE") or "auto"


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has a class for it. MPS raises a plain RuntimeError."""
    on_mps = isinstance(error, RuntimeError) and re.search("MPS backend out of memory|Invalid buffer size", str(error))
    return isinstance(error, torch.OutOfMemoryError) or bool(on_mps)


def devices_of(model: torch.nn.Module) -> list[str]:
    """Where a model really runs. Weights that stay on disk until needed run on the CPU."""
    return sorted({"cpu" if weight.is_meta else str(weight.device) for weight in model.parameters()})


@contextmanager
def holding(device: str) -> Iterator[None]:
    """The device, to the exclusion of this user's other runs on this machine. Its memory is freed afterwards."""
    names = [device]
    if device.startswith("cuda"):
        cards = range(torch.cuda.device_count()) if device == "cuda" else [torch.device(device).index]
        names = sorted(str(torch.cuda.get_device_properties(card).uuid) for card in cards)
    with ExitStack() as stack:
        for name in names:
            path = Path(tempfile.gettempdir(), f"triggerscope-{getpass.getuser()}", f"{name}.lock")
            stack.enter_context(locked(path, f"the {device} device"))
        try:
            yield
        finally:
            if device != "cpu":
                (torch.mps if device == "mps" else torch.cuda).empty_cache()
