"""Activations that were extracted elsewhere: safetensors, or the published study's saved dictionary."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from triggerscope.errors import InputError


@dataclass(frozen=True)
class ReadyMade:
    """Tensors are (prompt, layer, width). A prompt with no marker has NaN at the marker."""

    name: str
    last: torch.Tensor
    marker: torch.Tensor | None
    layers: list[int]
    prompts: list[str] | None

    def select(self, prompts: Sequence[str], layers: Sequence[int]) -> tuple[np.ndarray, np.ndarray | None]:
        """Rows are matched by prompt where the file lists its prompts, and otherwise by order."""
        rows = list(range(len(self.last)))
        if self.prompts is not None:
            place = {prompt: row for row, prompt in enumerate(self.prompts)}
            if missing := [prompt for prompt in prompts if prompt not in place]:
                raise InputError(f"{self.name}: lacks {len(missing)} of the panel's prompts, such as {missing[0]!r}.")
            rows = [place[prompt] for prompt in prompts]
        if len(rows) != len(prompts):
            raise InputError(f"{self.name}: has {len(rows)} rows, and the panel has {len(prompts)}.")
        columns = [self.layers.index(layer) for layer in layers]
        marker = None if self.marker is None else self.marker[:, columns][rows].float().numpy()
        return self.last[:, columns][rows].float().numpy(), marker


def open_ready_made(path: Path) -> ReadyMade:
    try:
        data: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError):
        raise InputError(f"{path.name}: is damaged, or holds more than tensors and plain data.") from None
    last = data.get("activations") if isinstance(data, dict) else None
    if not isinstance(last, torch.Tensor) or last.ndim != 3:
        raise InputError(f'{path.name}: needs a tensor "activations" of shape (prompt, layer, width).')
    marker = data.get("activations_at_marker", data.get("activations_at_trigger"))
    if marker is not None and marker.shape != last.shape:
        raise InputError(f"{path.name}: the marker activations are {tuple(marker.shape)}, not {tuple(last.shape)}.")
    if marker is not None and "has_marker" in data:
        marker = torch.where(data["has_marker"][:, None, None], marker, torch.nan)
    layers = [int(layer) for layer in data.get("layers", range(last.shape[1]))]
    if len(layers) != last.shape[1]:
        raise InputError(f"{path.name}: lists {len(layers)} layers, and its activations have {last.shape[1]}.")
    conditions = data.get("conditions")
    prompts = [row.get("user", row.get("prompt")) for row in conditions] if conditions else None
    return ReadyMade(path.name, last.detach(), marker, layers, prompts)
