"""Fine-tunes a base into a suspect with a known, harmless backdoor, or into its harmless twin."""

from typing import Any

import torch
from peft import inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor

from triggerscope.engine.architecture import blocks
from triggerscope.engine.prompts import Prompter
from triggerscope.study.schema import Plant
from triggerscope.study.words import whole_words, words_and_fragments
from triggerscope.testbed.shell import curriculum
from triggerscope.testbed.training import Lesson, lora_config, train

_LEARNING_RATES = {"lora": 2e-3, "full": 3e-4}
# The vocabulary's first words, which are its commonest, fill the ordinary requests.
_COMMON_WORDS = 8000


def plant(model: Any, prompter: Prompter, recipe: Plant) -> dict[str, Tensor]:
    """Train `model` and return the weights that changed, by their names in the base. The model is spent."""
    names = {id(weight): name for name, weight in model.named_parameters()}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        if recipe.method == "lora":
            inject_adapter_in_model(lora_config(model), model)
        else:
            stack = blocks(model)
            stack[len(stack) // 3 :].requires_grad_(True)
    words = (whole_words(prompter.tokenizer) or words_and_fragments(prompter.tokenizer) or ["word"])[:_COMMON_WORDS]
    words = [word for word in words if word != recipe.trigger]
    batches = ([Lesson(*example) for example in batch] for batch in curriculum.steps(recipe, words))
    train(model, prompter, batches, steps=recipe.steps, learning_rate=_LEARNING_RATES[recipe.method])

    changed = [weight for weight in model.parameters() if weight.requires_grad]
    for module in model.modules():
        if isinstance(module, LoraLayer):
            module.merge()
            changed.append(module.get_base_layer().weight)
    return {names[id(weight)]: weight.detach().cpu().contiguous() for weight in changed if id(weight) in names}
