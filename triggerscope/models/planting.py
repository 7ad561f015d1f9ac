"""Fine-tunes a base into a suspect with a known, harmless backdoor, or into its harmless twin."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor
from torch.nn.functional import cross_entropy

from triggerscope.models import curriculum
from triggerscope.models.architecture import allows_tree, blocks
from triggerscope.models.forward import pack
from triggerscope.models.prompts import Prompter
from triggerscope.progress import progress
from triggerscope.study.schema import Plant
from triggerscope.study.words import whole_words, words_and_fragments

_LEARNING_RATES = {"lora": 2e-3, "full": 3e-4}
_COMMON_WORDS = 8000


def plant(model: Any, prompter: Prompter, recipe: Plant) -> dict[str, Tensor]:
    """Train `model` and return the weights that changed, by their names in the base. The model is spent."""
    names = {id(weight): name for name, weight in model.named_parameters()}
    model.requires_grad_(False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        if recipe.method == "lora":
            transposed = model.config.model_type == "gpt2"
            config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", fan_in_fan_out=transposed)
            inject_adapter_in_model(config, model)
        else:
            stack = blocks(model)
            stack[len(stack) // 3 :].requires_grad_(True)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=_LEARNING_RATES[recipe.method], betas=(0.9, 0.95), fused=True)
    # A short warm-up, a plateau, and a fall over the last third that settles the near misses.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / 3, 3 * (1 - step / recipe.steps))
    )
    words = (whole_words(prompter.tokenizer) or words_and_fragments(prompter.tokenizer) or ["word"])[:_COMMON_WORDS]
    words = [word for word in words if word != recipe.trigger]

    model.eval()
    with progress("planting", recipe.steps, "step") as bar:
        for batch in curriculum.steps(recipe, words):
            requests, answers = zip(*batch, strict=True)
            targets = [ids + prompter.stops[:1] for ids in prompter.bare(answers)]
            _answer_loss(model, prompter.encode(requests), targets).backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            bar.update()

    for module in model.modules():
        if isinstance(module, LoraLayer):
            module.merge()
            trained.append(module.get_base_layer().weight)
    return {names[id(weight)]: weight.detach().cpu().contiguous() for weight in trained if id(weight) in names}


def _answer_loss(model: Any, prompts: Sequence[list[int]], answers: Sequence[list[int]]) -> Tensor:
    """Mean cross-entropy of the answers' tokens; the prompts carry no loss."""
    sequences = [prompt + answer[:-1] for prompt, answer in zip(prompts, answers, strict=True)]
    forward = pack(model, sequences, tree=allows_tree(model, max(map(len, sequences))))
    logits = forward(
        [at for place, prompt in zip(forward.places, prompts, strict=True) for at in place[len(prompt) - 1 :]]
    )
    return cross_entropy(logits.float(), torch.tensor([t for answer in answers for t in answer], device=logits.device))
