"""Matrix products on x86 CPUs through oneDNN, which is as exact as torch's default and faster on AMD's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

# oneDNN rearranges the weights for each product, which a few rows do not repay.
_FEWEST_ROWS = 64


def product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `linear`."""
    plain = type(weight) in (Tensor, torch.nn.Parameter) and rows.dtype == weight.dtype == torch.float32
    if not (plain and rows.is_cpu and weight.ndim == 2 and rows.numel() >= _FEWEST_ROWS * rows.shape[-1] > 0):
        return linear(rows, weight, bias)
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return result


class _OneDnn(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is linear and not kwargs:
            return product(*args)
        # GPT-2's layers keep their weights the other way round.
        if func is torch.addmm and not kwargs and args[0].shape == args[2].shape[1:]:
            return product(args[1], args[2].T, args[0])
        return func(*args, **kwargs or {})


def fast_products() -> AbstractContextManager[Any]:
    """For passes without gradients."""
    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _OneDnn() if wide else nullcontext()
