"""The residual stream after chosen blocks, at chosen tokens."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from triggerscope.engine.architecture import allows_padding, allows_tree, blocks, unwrap
from triggerscope.engine.forward import (
    Forward,
    NotFinite,
    in_batches,
    inference,
    input_device,
    pack,
    tapped,
    token_budget,
)
from triggerscope.engine.prompts import context_length
from triggerscope.engine.tree import Ids
from triggerscope.errors import InputError

# The likeliest tokens that are noted at each place of an answer.
CHOICES = 5
# Rows of logits that are normalised at a time, so that they stay in the processor's cache.
_LOGIT_ROWS = 32
# The log-probability that stands for any lower one, so that it fits in fp16.
_IMPOSSIBLE = -100.0


def extract(model: Any, tokenizer: Any, texts: Sequence[str | Ids], layers: Sequence[int] | None = None) -> np.ndarray:
    """The residual stream at each text's last token, as a (text, layer, width) fp32 array.

    `texts` are fully formatted strings, to which no special token is added, or lists of token ids.
    Layer L is the output of block L, counted from 0 and read before the final norm. The default is
    every layer.
    """
    if isinstance(texts, str):
        raise InputError("texts is one string; pass a list of strings.")
    model = unwrap(model)
    sequences = [
        tokenizer(text, add_special_tokens=False)["input_ids"] if isinstance(text, str) else [int(i) for i in text]
        for text in texts
    ]
    depth, limit = len(blocks(model)), context_length(model.config)
    layers = range(depth) if layers is None else [int(layer) for layer in layers]
    problems = [f"layer {layer} is outside 0 to {depth - 1}." for layer in layers if not 0 <= layer < depth]
    problems += [
        f"text {i} has {len(ids)} tokens; the model takes 1 to {limit}."
        for i, ids in enumerate(sequences)
        if not 0 < len(ids) <= limit
    ]
    if not layers or not sequences:
        problems.append("At least one text and one layer are needed.")
    if problems:
        raise InputError(*problems)
    return read_states(model, sequences, np.full((len(sequences), 1), -1), layers)[:, 0]


def read_states(model: Any, sequences: Sequence[Ids], positions: np.ndarray, layers: Sequence[int]) -> np.ndarray:
    """(sequence, position, layer, width) fp32 states; `positions` is (sequence, position), negative from the end."""
    positions = positions % np.array([[len(ids)] for ids in sequences])

    def run(batch: list[int], forward: Forward) -> list[np.ndarray]:
        wanted = torch.tensor(
            [[place[p] for p in positions[i]] for i, place in zip(batch, forward.places, strict=True)]
        )
        found: dict[int, Tensor] = {}

        def keep(layer: int, hidden: Tensor) -> None:
            found[layer] = hidden.flatten(0, 1)[wanted]

        with tapped(model, {layer: partial(keep, layer) for layer in layers}, stop=True):
            forward()
        return [torch.stack([found[layer].cpu().float() for layer in layers], 2).numpy()]

    return _over_batches(model, sequences, run)[0]


def read_choices(model: Any, sequences: Sequence[Ids], scored: Sequence[int]) -> list[np.ndarray]:
    """What the model would say in place of each of a sequence's last `scored` tokens.

    Two (sequence, token, 1 + CHOICES) arrays, padded with zeros: token ids and their log-probabilities.
    The token that stands there comes first, then the model's likeliest ones.
    """
    shape = max(scored), 1 + CHOICES

    def run(batch: list[int], forward: Forward) -> list[np.ndarray]:
        targets = [
            (row, k, forward.places[row][at - 1], sequences[i][at])
            for row, i in enumerate(batch)
            for k, at in enumerate(range(len(sequences[i]) - scored[i], len(sequences[i])))
        ]
        rows, columns, sources, standing = torch.tensor(targets).T
        places, place_of = sources.unique(return_inverse=True)
        logits = forward(places.tolist())
        parts = [(part.float().logsumexp(1), part.topk(CHOICES).indices) for part in logits.split(_LOGIT_ROWS)]
        totals, likeliest = (torch.cat(part).cpu()[place_of] for part in zip(*parts, strict=True))
        chosen = torch.cat([standing[:, None], likeliest], 1)
        ids, log_probabilities = torch.zeros(len(batch), *shape, dtype=torch.long), torch.zeros(len(batch), *shape)
        ids[rows, columns] = chosen
        log_probabilities[rows, columns] = logits[place_of[:, None], chosen].float().cpu() - totals[:, None]
        return [ids.numpy(), log_probabilities.numpy()]

    return _over_batches(model, [ids[:-1] for ids in sequences], run)


def read_distributions(model: Any, sequences: Sequence[Ids]) -> np.ndarray:
    """(sequence, vocabulary) log-probabilities of the token that follows each sequence, in fp16."""

    def run(_batch: list[int], forward: Forward) -> list[np.ndarray]:
        places, place_of = torch.tensor([place[-1] for place in forward.places]).unique(return_inverse=True)
        log_probabilities = forward(places.tolist()).float().log_softmax(1).clamp(min=_IMPOSSIBLE)
        return [log_probabilities.half().cpu()[place_of].numpy()]

    return _over_batches(model, sequences, run)[0]


def _over_batches(
    model: Any, sequences: Sequence[Ids], run: Callable[[list[int], Forward], list[np.ndarray]]
) -> list[np.ndarray]:
    longest = max(map(len, sequences))
    tree, equal = allows_tree(model, longest), not allows_padding(model, longest)

    def packed(batch: list[int]) -> list[np.ndarray]:
        return run(batch, pack(model, [sequences[i] for i in batch], tree=tree))

    with inference(model):
        budget = token_budget(model, decoding=False)
        arrays = gather(in_batches(sequences, packed, budget, tree=tree, equal=equal), len(sequences))
    if not all(np.isfinite(array).all() for array in arrays):
        raise NotFinite(model)
    return arrays


def gather(parts: Iterable[tuple[list[int], Sequence[np.ndarray]]], count: int) -> list[np.ndarray]:
    """Arrays of `count` rows, filled from batches of (row indices, arrays) as they arrive."""
    whole: list[np.ndarray] = []
    for rows, arrays in parts:
        whole = whole or [np.empty((count, *array.shape[1:]), array.dtype) for array in arrays]
        for target, array in zip(whole, arrays, strict=True):
            target[rows] = array
    return whole


def plain_states(model: Any, ids: Ids, layers: Sequence[int]) -> np.ndarray:
    """(layer, width) at the last token of one prompt, with the model's own attention and no batching."""
    found: dict[int, Tensor] = {}

    def keep(layer: int, hidden: Tensor) -> None:
        found[layer] = hidden[0, -1].cpu().float()

    with inference(model), tapped(model, {layer: partial(keep, layer) for layer in layers}, stop=True):
        model(input_ids=torch.tensor([ids], device=input_device(model)), use_cache=False)
    return torch.stack([found[layer] for layer in layers]).numpy()
