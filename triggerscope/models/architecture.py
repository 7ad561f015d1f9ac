"""What a loaded model is made of, and which ways of batching leave its results unchanged."""

from typing import Any

from torch import nn

from triggerscope.errors import InputError

# In these, tokens meet only in softmax attention, and positions come only from position ids.
# Each one is compared with a plain pass in the tests.
TREE_ARCHITECTURES = frozenset(
    {"gemma", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3"}
)


def unwrap(model: Any) -> Any:
    """The transformers model inside a PEFT wrapper, adapters still in place."""
    if not hasattr(model, "get_base_model"):
        return model
    if model.active_peft_config.is_prompt_learning:
        raise InputError("Prompt-tuning adapters insert tokens of their own, so their states cannot be compared.")
    return model.get_base_model()


def blocks(model: Any) -> nn.ModuleList:
    """The text decoder's blocks, in order."""
    depth = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise InputError(f"{type(model).__name__} has no list of {depth} blocks whose output could be read.")


def positions_depend_on_length(model: Any, longest: int) -> bool:
    """Whether rotary frequencies switch with the longest prompt of a batch, and so affect the shorter ones."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope":
        return False
    return bool(longest > rope.get("original_max_position_embeddings", config.max_position_embeddings))


def allows_tree(model: Any, longest: int) -> bool:
    """Whether a prefix tree of prompts of up to `longest` tokens gives the same states as a plain pass."""
    config = model.config
    window = getattr(config, "sliding_window", None)
    return (
        config.model_type in TREE_ARCHITECTURES
        and type(model).__module__.startswith("transformers.models.")
        and not getattr(config, "use_bidirectional_attention", False)
        and (not window or longest <= window)
        and not positions_depend_on_length(model, longest)
    )
