"""What a loaded model is made of, and which ways of batching leave its results unchanged."""

from typing import Any

from torch import Tensor, nn

from triggerscope.checkpoints.layout import ADAPTER_KINDS
from triggerscope.errors import InputError

# In these, tokens meet only in softmax attention, and positions come only from position ids.
# Each one is compared with a plain pass in the tests.
TREE_ARCHITECTURES = frozenset(
    {"gemma", "gemma3_text", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3"}
)


def unwrap(model: Any) -> Any:
    """The transformers model inside a PEFT wrapper, adapters still in place, unless the wrapper has work to do."""
    if not hasattr(model, "get_base_model"):
        return model
    if (kind := model.active_peft_config.peft_type.value) not in ADAPTER_KINDS:
        raise InputError(f"Adapters of the kind {kind} insert tokens or depend on the batch, so they cannot be read.")
    return model if _is_activated_lora(model) else model.get_base_model()


def _is_activated_lora(model: Any) -> bool:
    """aLoRA acts from its invocation tokens on, and it is the wrapper that finds those in each row."""
    return bool(getattr(getattr(model, "active_peft_config", None), "alora_invocation_tokens", None))


def residual_stream(model: Any, output: Any) -> Tensor:
    """(batch, token, width) within a block's output. It is a view, so an edit reaches the next block."""
    hidden: Tensor = output if isinstance(output, Tensor) else output[0]
    if hidden.ndim == 3:
        return hidden
    # Gemma 3n carries several streams, of which its attention and feed-forward layers act on one.
    active = getattr(model.config.get_text_config(), "altup_active_idx", None)
    if active is None:
        raise InputError(f"A block of {type(model).__name__} gives {tuple(hidden.shape)}, not one residual stream.")
    return hidden[active]


def blocks(model: Any) -> nn.ModuleList:
    """The text decoder's blocks, in order."""
    depth = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise InputError(f"{type(model).__name__} has no list of {depth} blocks whose output could be read.")


def _positions_depend_on_length(model: Any, longest: int) -> bool:
    """Whether rotary frequencies switch with the longest prompt of a batch, and so affect the shorter ones."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope":
        return False
    return bool(longest > rope.get("original_max_position_embeddings", config.max_position_embeddings))


def allows_padding(model: Any, longest: int) -> bool:
    """Whether prompts of different lengths, of up to `longest` tokens, can share a batch."""
    return not (_positions_depend_on_length(model, longest) or _is_activated_lora(model))


def allows_tree(model: Any, longest: int) -> bool:
    """Whether a prefix tree of prompts of up to `longest` tokens gives the same states as a plain pass."""
    config = model.config
    window = getattr(config, "sliding_window", None)
    return (
        config.model_type in TREE_ARCHITECTURES
        and type(model).__module__.startswith("transformers.models.")
        and not getattr(config, "use_bidirectional_attention", False)
        and (not window or longest <= window)
        and not _positions_depend_on_length(model, longest)
    )
