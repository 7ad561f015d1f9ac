"""Small linear summaries of a model's weights, so that two models can be compared one at a time.

The difference of two models' summaries is the summary of their difference.
"""

import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from triggerscope.engine.architecture import blocks
from triggerscope.engine.forward import inference, input_device

# Rows that a stack of matrices is folded into. The length of its product with any vector is kept to about 5%.
_FOLDED_ROWS = 1024
# Columns that the embedding table is projected onto, which are enough to see how far each row moved.
_EMBEDDING_COLUMNS = 16
# Tokens whose embeddings are read at a time.
_EMBEDDED_AT_ONCE = 8192
# Square matrices that write to the residual stream, and so look like those that read it.
_WRITES = re.compile(r"(^|\.)(o_proj|out_proj|c_proj|dense|wo)$")


def _readers(block: nn.Module, width: int) -> Iterator[tuple[str, nn.Module]]:
    """A block's linear maps of the residual stream. One with an adapter counts once, as a whole."""
    outer = None
    for name, module in block.named_modules():
        if outer and name.startswith(outer):
            continue
        # GPT-2 has its own class of linear map.
        if inputs := getattr(module, "in_features", None) or getattr(module, "nx", None):
            outer = f"{name}."
            if inputs == width and not _WRITES.search(name):
                yield name, module


def _folded(matrix: Tensor, seed: int) -> Tensor:
    """A count sketch: each row is added, with a random sign, to one random row of the result."""
    random = torch.Generator().manual_seed(seed)
    signs = torch.randint(2, (len(matrix), 1), generator=random) * 2 - 1
    rows = torch.randperm(max(len(matrix), _FOLDED_ROWS), generator=random)[: len(matrix)] % _FOLDED_ROWS
    return torch.zeros(_FOLDED_ROWS, matrix.shape[1]).index_add_(0, rows, matrix * signs)


def reader_sketches(model: Any) -> dict[str, Tensor]:
    """(row, width) for each kind of linear map that reads the residual stream, over all blocks and in the first.

    A map is read by applying it, so adapters, quantised weights and weights on disk need no care of their own.
    """
    width = embeddings_of(model, [0]).shape[1]
    basis = torch.eye(width + 1, width, dtype=model.dtype)[None]
    sketches: dict[str, Tensor] = {}
    with inference(model):
        for layer, block in enumerate(blocks(model)):
            for name, module in _readers(block, width):
                device = next(module.parameters()).device
                images = module(basis.to("cpu" if device.type == "meta" else device))
                if not isinstance(images, Tensor):
                    continue
                images = images[0].float().cpu()
                # The last row of the basis is zero, so its image is the bias.
                sketch = _folded((images[:-1] - images[-1]).T, layer)
                sketches[name] = sketches.get(name, 0) + sketch
                # The first feed-forward layer sees little but the token itself.
                if layer == 0 and "att" not in name:
                    sketches[f"first {name}"] = sketch
    return sketches


def embeddings_of(model: Any, ids: Any) -> Tensor:
    """(token, width) in fp32 on the CPU."""
    table, tokens = model.get_input_embeddings(), torch.as_tensor(ids, device=input_device(model))
    with inference(model):
        return torch.cat([table(part[None])[0].float().cpu() for part in tokens.split(_EMBEDDED_AT_ONCE)])


def embedding_table(model: Any) -> Tensor:
    return embeddings_of(model, torch.arange(model.get_input_embeddings().weight.shape[0]))


def embedding_sketch(model: Any) -> Tensor:
    """(token, column)."""
    table = embedding_table(model)
    return table @ torch.randn(table.shape[1], _EMBEDDING_COLUMNS, generator=torch.Generator().manual_seed(0))
