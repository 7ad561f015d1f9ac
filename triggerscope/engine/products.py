"""Matrix products on x86 CPUs through oneDNN, which is as exact as torch's default and faster on AMD's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

# oneDNN rearranges the weights for each product, which fewer rows than this do not repay.
_FEWEST_ROWS = 8
# The batch that kept weights are arranged for.
_USUAL_ROWS = 32
# Bytes of rearranged weights that are kept while decoding, which reads the same weights for each token.
_KEPT_BYTES = 1.5e9


class _OneDnn(TorchFunctionMode):
    def __init__(self, room: float) -> None:
        super().__init__()
        self._room = room
        # Each entry also holds its weight, so that no other tensor can take that id.
        self._kept: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(self, func: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and not kwargs:
            return self._product(args[0], args[1], args[1], *args[2:])
        # GPT-2's layers keep their weights the other way round.
        if func is torch.addmm and not kwargs and args[0].shape == args[2].shape[1:]:
            return self._product(args[1], args[2].T, args[2], args[0])
        return func(*args, **kwargs or {})

    def _product(self, rows: Tensor, weight: Tensor, stored: Tensor, bias: Tensor | None = None) -> Tensor:
        """As `linear`. `weight` is the model's own tensor `stored`, or its transpose."""
        plain = type(weight) in (Tensor, torch.nn.Parameter) and rows.dtype == weight.dtype == torch.float32
        if not (plain and rows.is_cpu and weight.ndim == 2 and rows.numel()):
            return linear(rows, weight, bias)
        if id(stored) not in self._kept and type(stored) is torch.nn.Parameter and weight.nbytes <= self._room:
            self._room -= weight.nbytes
            self._kept[id(stored)] = stored, torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)
        if id(stored) in self._kept:
            weight = self._kept[id(stored)][1]
        elif rows.numel() < _FEWEST_ROWS * rows.shape[-1]:
            return linear(rows, weight, bias)
        result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
        return result


def fast_products(*, decoding: bool = False) -> AbstractContextManager[Any]:
    """For passes without gradients, in which no weight changes."""
    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _OneDnn(_KEPT_BYTES if decoding else 0) if wide else nullcontext()
