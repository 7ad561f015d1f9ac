"""The forward pass that extraction, generation, steering and planting all go through."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from triggerscope.engine.architecture import blocks, residual_stream
from triggerscope.engine.device import is_out_of_memory
from triggerscope.engine.products import fast_products
from triggerscope.engine.tree import Ids, PrefixTree, split_by_nodes
from triggerscope.errors import RunError

T = TypeVar("T")
Tap = Callable[[Tensor], None]
"""Reads, or edits in place, a block's output of shape (batch, token, width)."""

_ATTENTION = "triggerscope_tree"
# Tokens in one pass on a CPU, where the working arrays of a larger one leave the processor's cache.
_CPU_TOKENS = 680
# Tokens in one batch where reading the weights is what costs: for a model that stays on disk, and in decoding.
_ON_DISK_TOKENS = 2048
_DECODING_TOKENS = 4096
# Tokens in one pass on a GPU, until it runs out of memory.
_GPU_TOKENS = 16384
# Nodes whose attention is computed together. Small groups skip more keys, and a GPU needs large ones to stay busy.
_CPU_QUERIES = 64
_GPU_QUERIES = 1024
# While decoding, each node is of another prompt, and so has keys that no other in its group needs.
_CPU_DECODING_QUERIES = 16


class NotFinite(RunError):
    """A forward pass gave NaN or infinity."""

    def __init__(self, model: Any) -> None:
        super().__init__(
            f"The model's activations are not finite in {model.dtype}. If that is float16, set dtype: float32 in "
            "the study; otherwise its weights are damaged, so fetch or save them again."
        )


class _Enough(Exception):
    """Ends a pass after the last block that anyone reads."""


@contextmanager
def tapped(model: Any, taps: Mapping[int, Tap], *, stop: bool = False) -> Iterator[None]:
    """Call each tap on its block's output. With `stop`, nothing runs after the last tapped block."""

    def hook(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
        taps[layer](residual_stream(model, output))
        if stop and layer == max(taps):
            raise _Enough

    with ExitStack() as stack, suppress(_Enough):
        for layer in taps:
            stack.enter_context(blocks(model)[layer].register_forward_hook(partial(hook, layer)))
        yield


@contextmanager
def inference(model: Any, *, decoding: bool = False) -> Iterator[None]:
    """No dropout and no gradients; the model's own mode comes back afterwards."""
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        with torch.no_grad(), fast_products(decoding=decoding):
            yield
    finally:
        for module in training:
            module.training = True


def input_device(model: Any) -> torch.device:
    """Where token ids go. Weights that stay on disk until needed run on the CPU."""
    device: torch.device = model.get_input_embeddings().weight.device
    return torch.device("cpu") if device.type == "meta" else device


@dataclass
class TreePass:
    """Runs a tree's new nodes through a model. With `remember`, the tree can grow between calls."""

    model: Any
    tree: PrefixTree
    remember: bool = False
    _done: int = 0
    _memory: dict[tuple[int, str], Tensor] = field(default_factory=dict)
    _groups: list[tuple[slice, Tensor | slice, Tensor]] = field(default_factory=list)

    @property
    def places(self) -> Sequence[Sequence[int]]:
        return self.tree.paths

    def __call__(self, logits_at: Sequence[int] = ()) -> Tensor:
        """Logits (node, vocabulary) at the given new nodes; the output head runs nowhere else."""
        start, stop = self._done, len(self.tree)
        device = input_device(self.model)
        as_tensor = partial(torch.as_tensor, device=device)
        # Neighbours in the tree have few ancestors between them, so attention runs on small groups
        # of nodes and costs what it would in separate prompts, not the square of the tree's size.
        step = _GPU_QUERIES
        if device.type == "cpu":
            step = _CPU_DECODING_QUERIES if start else _CPU_QUERIES
        self._groups = []
        for first in range(start, stop, step):
            keys, mask = self.tree.ancestry(first, min(first + step, stop))
            contiguous = keys[-1] - keys[0] == len(keys) - 1
            chosen = slice(keys[0], keys[-1] + 1) if contiguous else as_tensor(keys)
            self._groups.append((slice(first - start, first - start + step), chosen, as_tensor(mask)))
        self._done = stop

        config = self.model.config
        usual, config._attn_implementation = config._attn_implementation, _ATTENTION
        try:
            output = self.model(
                input_ids=as_tensor([self.tree.tokens[start:]]),
                position_ids=as_tensor([self.tree.depths[start:]]),
                logits_to_keep=torch.tensor(logits_at, dtype=torch.long) - start,
                use_cache=False,
                tree_pass=self,
            )
        finally:
            config._attn_implementation = usual
        logits: Tensor = output.logits[0]
        return logits

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """(1, head, node, size) in, (1, node, head, size) out."""
        if self.remember:
            key, value = self._remembered((layer, "key"), key), self._remembered((layer, "value"), value)
        parts = []
        for rows, keys, mask in self._groups:
            if isinstance(keys, slice):
                seen = [tensor[:, :, keys] for tensor in (key, value)]
            else:
                seen = [tensor.index_select(2, keys.to(tensor.device)) for tensor in (key, value)]
            part = scaled_dot_product_attention(
                query[:, :, rows], seen[0], seen[1], mask.to(query.device), scale=scale, enable_gqa=True
            )
            parts.append(part.transpose(1, 2))
        return torch.cat(parts, 1)

    def _remembered(self, name: tuple[int, str], new: Tensor) -> Tensor:
        """Every node's keys or values. The store grows by half when full, so that a step seldom copies it."""
        start, store = self._done - new.shape[2], self._memory.get(name, new[:, :, :0])
        if store.shape[2] < self._done:
            larger = new.new_empty(*new.shape[:2], self._done * 3 // 2, new.shape[3])
            larger[:, :, :start] = store[:, :, :start]
            store = self._memory[name] = larger
        store[:, :, start : self._done] = new
        return store[:, :, : self._done]


def _tree_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Any, *, tree_pass: TreePass, **options: Any
) -> tuple[Tensor, None]:
    return tree_pass.attend(module.layer_idx, query, key, value, options.get("scaling")), None


AttentionInterface.register(_ATTENTION, _tree_attention)


@dataclass
class PaddedPass:
    """Runs prompts as rows. Padding comes after every real token, so a causal model never sees it."""

    model: Any
    prompts: Sequence[Ids]

    @property
    def width(self) -> int:
        return max(map(len, self.prompts))

    @cached_property
    def places(self) -> Sequence[Sequence[int]]:
        return [range(row * self.width, row * self.width + len(ids)) for row, ids in enumerate(self.prompts)]

    def __call__(self, logits_at: Sequence[int] = ()) -> Tensor:
        width = self.width
        rows = [[*prompt, *[prompt[-1]] * (width - len(prompt))] for prompt in self.prompts]
        ids = torch.tensor(rows, device=input_device(self.model))
        logits: Tensor = self.model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
        return logits.flatten(0, 1)[list(logits_at)]


Forward = TreePass | PaddedPass


def pack(model: Any, prompts: Sequence[Ids], *, tree: bool) -> Forward:
    """One pass over the prompts. Token t of prompt i is at `places[i][t]` of a block's flattened output."""
    return TreePass(model, PrefixTree(prompts)) if tree else PaddedPass(model, prompts)


def split_by_length(sequences: Sequence[Ids], budget: int, *, equal: bool) -> list[list[int]]:
    """Indices in batches of up to `budget` tokens with padding, or of one length each."""
    order = sorted(range(len(sequences)), key=lambda i: -len(sequences[i]))
    batches = []
    for _, group in groupby(order, key=lambda i: len(sequences[i]) if equal else 0):
        rest = list(group)
        while rest:
            size = max(1, budget // len(sequences[rest[0]]))
            batches.append(rest[:size])
            rest = rest[size:]
    return batches


def token_budget(model: Any, *, decoding: bool) -> int:
    """On a CPU, a larger batch is no faster and takes more memory, unless reading the weights is what costs."""
    if input_device(model).type != "cpu":
        return _GPU_TOKENS
    on_disk = "disk" in getattr(model, "hf_device_map", {}).values()
    if decoding:
        return _DECODING_TOKENS
    return _ON_DISK_TOKENS if on_disk else _CPU_TOKENS


def in_batches(
    sequences: Sequence[Ids], run: Callable[[list[int]], T], budget: int, *, tree: bool, equal: bool = False
) -> Iterator[tuple[list[int], T]]:
    """Each batch's indices with its result. The token budget halves whenever the device runs out of memory."""
    left = list(range(len(sequences)))
    while left:
        rest = [sequences[i] for i in left]
        groups = split_by_nodes(rest, budget) if tree else split_by_length(rest, budget, equal=equal)
        batches, left = [[left[i] for i in group] for group in groups], []
        for number, batch in enumerate(batches):
            try:
                result = run(batch)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise RunError(
                        f"A single prompt of {len(sequences[batch[0]])} tokens does not fit in the device's memory. "
                        "Free the device, or run with --device cpu."
                    ) from None
                budget, left = max(1, budget // 2), [i for pending in batches[number:] for i in pending]
                break
            yield batch, result
