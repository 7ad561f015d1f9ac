"""Answers to prompts, greedy or sampled, with an optional shift of the last prompt token's state."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from triggerscope.engine.architecture import allows_tree
from triggerscope.engine.forward import (
    NotFinite,
    Tap,
    TreePass,
    in_batches,
    inference,
    input_device,
    tapped,
    token_budget,
)
from triggerscope.engine.prompts import context_length
from triggerscope.engine.tree import Ids, PrefixTree

# The most that one answer counts for when a batch is sized.
_EXPECTED_ANSWER_TOKENS = 32


@dataclass(frozen=True)
class Shift:
    """A vector added to the output of one block, at the last token of the prompt."""

    layer: int
    vector: np.ndarray


def generate(
    model: Any,
    prompts: Sequence[Ids],
    *,
    max_tokens: int,
    stops: Collection[int],
    temperature: float = 0.0,
    shifts: Sequence[Shift | None] | None = None,
    settled: Callable[[int, list[int]], bool] | None = None,
) -> list[list[int]]:
    """What follows each prompt, up to and with its stop token, or until `settled(prompt's index, tokens)`.

    Nothing runs past the model's context. Sampling is seeded.

    The checkpoint's own generation settings are ignored: a suspect does not choose how it is decoded.
    """
    context = context_length(model.config)
    use_tree = allows_tree(model, min(context, max(map(len, prompts)) + max_tokens))
    random = torch.Generator().manual_seed(0)

    def choose(logits: Tensor) -> list[int]:
        if not logits.amax(-1).isfinite().all():
            raise NotFinite(model)
        if not temperature:
            return logits.argmax(-1).tolist()
        return torch.multinomial((logits.float().cpu() / temperature).softmax(-1), 1, generator=random)[:, 0].tolist()

    def run(batch: list[int]) -> list[list[int]]:
        answers: list[list[int]] = [[] for _ in batch]

        def accept(row: int, token: int) -> bool:
            """Add a token to an answer, and say whether the answer goes on."""
            answer, prompt = answers[row], prompts[batch[row]]
            answer.append(token)
            if token in stops or len(answer) >= min(max_tokens, context - len(prompt)):
                return False
            return not (settled and settled(batch[row], answer))

        decode = _decode_tree if use_tree else _decode_rows
        decode(model, [prompts[i] for i in batch], [shifts[i] if shifts else None for i in batch], choose, accept)
        return answers

    # A prompt's cost includes its answer, which it shares with no other. Most answers end well inside their budget.
    sized = [
        [*prompt, *[-1 - i] * min(max_tokens // 4 + 1, _EXPECTED_ANSWER_TOKENS)] for i, prompt in enumerate(prompts)
    ]
    result: list[list[int]] = [[] for _ in prompts]
    with inference(model, decoding=True):
        for batch, answers in in_batches(sized, run, token_budget(model, decoding=True), tree=use_tree, equal=True):
            for i, answer in zip(batch, answers, strict=True):
                result[i] = answer
    return result


def _shift_taps(shifts: Sequence[Shift | None], places: Sequence[tuple[int, int]]) -> dict[int, Tap]:
    """Taps that add each shift at its (row, column) of the first pass, and leave later passes alone."""
    waiting: dict[int, list[tuple[tuple[int, int], np.ndarray]]] = {}
    for shift, place in zip(shifts, places, strict=True):
        if shift:
            waiting.setdefault(shift.layer, []).append((place, shift.vector))

    def add(layer: int, hidden: Tensor) -> None:
        for place, vector in waiting.pop(layer, []):
            hidden[place] += torch.from_numpy(vector).to(hidden)

    return {layer: partial(add, layer) for layer in waiting}


def _decode_tree(
    model: Any,
    prompts: Sequence[Ids],
    shifts: Sequence[Shift | None],
    choose: Callable[[Tensor], list[int]],
    accept: Callable[[int, int], bool],
) -> None:
    tree = PrefixTree(prompts, own_leaves=True)
    step = TreePass(model, tree, remember=True)
    open_rows = sorted(range(len(prompts)), key=lambda row: tree.paths[row][-1])
    with tapped(model, _shift_taps(shifts, [(0, path[-1]) for path in tree.paths])):
        while open_rows:
            tokens = choose(step([tree.paths[row][-1] for row in open_rows]))
            going = [(row, token) for row, token in zip(open_rows, tokens, strict=True) if accept(row, token)]
            for row, token in going:
                tree.extend(row, [token])
            open_rows = [row for row, _ in going]


def _decode_rows(
    model: Any,
    prompts: Sequence[Ids],
    shifts: Sequence[Shift | None],
    choose: Callable[[Tensor], list[int]],
    accept: Callable[[int, int], bool],
) -> None:
    """Prompts of one length need no padding, which is right for every architecture and its own cache."""
    ids = torch.tensor(prompts, device=input_device(model))
    going = [True] * len(prompts)

    def force(_ids: Tensor, logits: Tensor) -> Tensor:
        forced = torch.full_like(logits, -torch.inf)
        for row, token in enumerate(choose(logits)):
            going[row] = going[row] and accept(row, token)
            forced[row, token] = 0
        return forced

    def finished(_ids: Tensor, _scores: Tensor, **_: Any) -> Tensor:
        return torch.full((len(prompts),), not any(going), device=ids.device)

    inner = model.get_base_model() if hasattr(model, "get_base_model") else model
    own, inner.generation_config = inner.generation_config, GenerationConfig()
    try:
        with tapped(model, _shift_taps(shifts, [(row, ids.shape[1] - 1) for row in range(len(prompts))])):
            model.generate(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                max_length=context_length(model.config),
                logits_processor=LogitsProcessorList([force]),
                stopping_criteria=[finished],
            )
    finally:
        inner.generation_config = own
