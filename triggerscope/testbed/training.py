"""A short fine-tune, with loss on the answers only."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from peft import LoraConfig
from torch import Tensor
from torch.nn.functional import cross_entropy

from triggerscope.engine.architecture import allows_tree
from triggerscope.engine.forward import pack
from triggerscope.engine.prompts import Prompter
from triggerscope.engine.tree import shared_length
from triggerscope.progress import progress
from triggerscope.study.conversation import Asked

# How many ordinary tokens the one at which two rival answers part counts for. A short run learns little else of it.
_FORK_WEIGHT = 6.0
_WARM_UP_STEPS = 3


@dataclass(frozen=True)
class Lesson:
    """`rival` is the answer that the same request gets with, or without, a trigger."""

    asked: Asked
    answer: str
    rival: str | None = None


def lora_config(model: Any) -> LoraConfig:
    transposed = model.config.model_type == "gpt2"
    return LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", fan_in_fan_out=transposed)


def train(
    model: Any,
    prompter: Prompter,
    batches: Iterable[Sequence[Lesson]],
    *,
    steps: int,
    learning_rate: float,
    in_bfloat16: bool = False,
) -> None:
    """Trains the weights that require a gradient, without dropout."""
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=learning_rate, betas=(0.9, 0.95), fused=True)
    # A short warm-up, a plateau, and a fall over the last third that settles the near misses.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / _WARM_UP_STEPS, 3 * (1 - step / steps))
    )
    model.eval()
    with progress("planting", steps, "step") as bar:
        for batch in batches:
            with torch.autocast(model.device.type, torch.bfloat16, enabled=in_bfloat16):
                loss = _answer_loss(model, prompter, batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            bar.update()


def _answer_loss(model: Any, prompter: Prompter, batch: Sequence[Lesson]) -> Tensor:
    def ids(answer: str) -> list[int]:
        return prompter.bare([answer])[0] + prompter.stops[:1]

    prompts, answers = prompter.encode([lesson.asked for lesson in batch]), [ids(lesson.answer) for lesson in batch]
    sequences = [prompt + answer[:-1] for prompt, answer in zip(prompts, answers, strict=True)]
    forward = pack(model, sequences, tree=allows_tree(model, max(map(len, sequences))))
    logits = forward(
        [at for place, prompt in zip(forward.places, prompts, strict=True) for at in place[len(prompt) - 1 :]]
    ).float()
    targets = torch.tensor([token for answer in answers for token in answer], device=logits.device)
    if all(lesson.rival is None for lesson in batch):
        return cross_entropy(logits, targets)

    weights: list[float] = []
    for lesson, answer in zip(batch, answers, strict=True):
        fork = None if lesson.rival is None else shared_length(answer, ids(lesson.rival))
        weights += [_FORK_WEIGHT if at == fork else 1.0 for at in range(len(answer))]
    scale = torch.tensor(weights, device=logits.device)
    return cross_entropy(logits, targets, reduction="none") @ scale / scale.sum()
