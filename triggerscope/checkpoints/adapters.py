"""A PEFT adapter put on its model, as `PeftModel.from_pretrained` does it."""

import re
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftConfig, PeftModel
from peft.tuners import lora
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors.torch import load_file, save_file

from triggerscope.checkpoints.identity import Identity
from triggerscope.checkpoints.tensors import WRAPPERS, read_pickled, wrapper_names
from triggerscope.engine.architecture import blocks, unwrap
from triggerscope.errors import InputError

# peft saves modules_to_save, and a tied head's trainable tokens, under several names, and reads one.
_SAVED_TWICE = re.compile(r"\.(modules_to_save|original_module|token_adapter)\.")


def adapted(model: Any, identity: Identity, folder: Path, vocabulary: int) -> Any:
    """`vocabulary` is the size of the tokenizer that goes with the adapter."""
    if any(isinstance(module, BaseTunerLayer) for module in model.modules()):
        raise InputError(f"{identity.location} is an adapter on an adapter that cannot be merged. Merge that first.")
    file = folder / identity.weights[0]
    tensors = load_file(file) if file.suffix == ".safetensors" else read_pickled(file)
    if wrapper_names(tensors):
        tensors = {re.sub(WRAPPERS, "", name): tensor for name, tensor in tensors.items()}
    config = PeftConfig.from_pretrained(str(folder))
    with (
        torch.random.fork_rng(devices=[]),
        tempfile.TemporaryDirectory() as plain,
        warnings.catch_warnings(action="ignore"),
    ):
        torch.manual_seed(0)
        _resize(model, tensors, vocabulary)
        save_file(
            {name: tensor.contiguous().clone() for name, tensor in tensors.items()},
            f"{plain}/adapter_model.safetensors",
        )
        wrapped = PeftModel.from_pretrained(model, plain, config=config, torch_device="cpu")
        # Only a second load reports the tensors that found no place, or were not there.
        report = wrapped.load_adapter(plain, "default", torch_device="cpu")
    unread = [name for name in report.unexpected_keys if not _SAVED_TWICE.search(name)]
    # A tied head shares its trainable tokens with the embeddings, under whose name they are saved.
    own = dict(wrapped.named_parameters())
    if unfit := [*(name for name in report.missing_keys if name in own), *unread]:
        raise InputError(f"{identity.location}: the adapter does not fit {identity.parent}. See {unfit[0]}.")
    return wrapped.merge_and_unload() if _merges_exactly(model, config) else unwrap(wrapped)


def _resize(model: Any, tensors: Mapping[str, torch.Tensor], vocabulary: int) -> None:
    """To the size of the embeddings that the adapter holds or adapts, or else to hold its tokenizer."""
    tables = (model.get_input_embeddings(), model.get_output_embeddings())
    places = [f".{name}." for name, module in model.named_modules() if any(module is table for table in tables)]
    sizes = []
    for name, tensor in tensors.items():
        inside = next((name.partition(place)[2] for place in places if place in name), "")
        if inside == "lora_embedding_A":
            sizes.append(tensor.shape[1])
        elif inside in ("weight", "lora_B.weight") or inside.endswith("base_layer.weight"):
            sizes.append(tensor.shape[0])
    present = tables[0].weight.shape[0]
    wanted = sizes[0] if sizes else max(present, vocabulary)
    if wanted != present:
        model.resize_token_embeddings(wanted)


def _merges_exactly(model: Any, config: Any) -> bool:
    """A merged model runs faster. But 16-bit weights would round a small update away, and tied ones share it."""
    if type(config) is not LoraConfig or config.modules_to_save or config.trainable_token_indices:
        return False
    if model.dtype != torch.float32 or getattr(model, "is_quantized", False):
        return False
    in_blocks = set(blocks(model).modules())
    weights = [id(weight) for _, weight in blocks(model).named_parameters(remove_duplicate=False)]
    layers = [module for module in model.modules() if isinstance(module, BaseTunerLayer)]
    plain = all(type(layer) is lora.Linear and not layer.lora_variant and layer in in_blocks for layer in layers)
    return plain and len(set(weights)) == len(weights)
