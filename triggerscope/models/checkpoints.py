"""Loading a checkpoint that is not trusted: safetensors only, and none of its code unless the study asks."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors import SafetensorError, safe_open
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

from triggerscope.errors import InputError, RunError
from triggerscope.hub_errors import HUB_ERRORS, explained
from triggerscope.models.architecture import blocks
from triggerscope.models.identity import SMALL_FILES, Identity, content_hash

_INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class Loader:
    workspace: Path
    cache: Path

    def tokenizer(self, identity: Identity) -> Any:
        identity = identity.tokenizer_owner
        if not identity.has_tokenizer:
            raise InputError(f"{identity.location} has no tokenizer. Save one beside the weights.")
        with _loading(identity):
            return AutoTokenizer.from_pretrained(self._folder(identity), trust_remote_code=identity.trust_remote_code)

    def config(self, identity: Identity) -> Any:
        if identity.parent:
            return self.config(identity.parent)
        with _loading(identity):
            config = AutoConfig.from_pretrained(self._folder(identity), trust_remote_code=identity.trust_remote_code)
        # These keys can name a kernel to fetch from the Hub, or a weights file of another format.
        config._attn_implementation = config._experts_implementation = None
        vars(config).pop("transformers_weights", None)
        if getattr(config.get_text_config(), "attn_logit_softcapping", None):
            config._attn_implementation = "eager"  # The default attention leaves the cap out.
        return config

    def model(self, identity: Identity, device: str, dtype: torch.dtype, *, resident_bytes: float = torch.inf) -> Any:
        """Weights of more than `resident_bytes` stay on disk, and reach the CPU one module at a time."""
        folder = self._folder(identity, weights=True)
        if identity.parent:
            return _merged(self.model(identity.parent, device, dtype), identity, folder)
        config, trust = self.config(identity), identity.trust_remote_code
        nested = type(config) not in AutoModelForCausalLM._model_mapping and config.get_text_config() is not config
        kind: Any = AutoModelForImageTextToText if nested and not trust else AutoModelForCausalLM
        with _loading(identity), ExitStack() as reading:
            with torch.device("meta"):
                outline = kind.from_config(self.config(identity), trust_remote_code=trust)
            placement: Any = {"": device}
            if outline.num_parameters() * dtype.itemsize > resident_bytes and not device.startswith("cuda"):
                placement = _blocks_on_disk(outline)
                reading.enter_context(_unmapped())
            elif device == "cuda":
                # Cards fill in order, so a model is spread only if it must be.
                placement = "sequential"
            model, report = kind.from_pretrained(
                folder,
                config=config,
                dtype=dtype,
                device_map=placement,
                offload_folder=self.cache / "offload" / identity.fingerprint,
                use_safetensors=True,
                trust_remote_code=trust,
                output_loading_info=True,
            )
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{identity.location} lacks {len(missing)} of its weights, such as {missing[0]}.")
        self.verify(identity)
        return model.eval().requires_grad_(False)

    def verify(self, identity: Identity) -> None:
        """A folder must still hold what the study resolved it to."""
        if identity.kind == "hub":
            return
        if not self.path(identity).exists():
            raise InputError(f"{identity.location} is needed to compute this stage, and is not on this machine.")
        if content_hash(self.path(identity), self.cache) != identity.version:
            raise RunError(
                f"{identity.location} changed or lost files since the run began. Run again once it is whole."
            )

    def path(self, identity: Identity) -> Path:
        return self.workspace / Path(identity.location).expanduser()

    def _folder(self, identity: Identity, *, weights: bool = False) -> Path:
        self.verify(identity)
        patterns = [*SMALL_FILES, *(["*.py"] if identity.trust_remote_code else [])]
        folder = _snapshot(identity, patterns) if identity.kind == "hub" else self.path(identity)
        if not weights:
            return folder
        names = ["adapter_model.safetensors" if identity.parent else "model.safetensors"]
        if (folder / _INDEX).is_file() and not identity.parent and not (folder / names[0]).is_file():
            with _loading(identity):
                names = sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))
            if strange := [name for name in names if not name.endswith(".safetensors") or Path(name).name != name]:
                raise InputError(
                    f"{identity.location}: its index names {strange[0]!r}, not a safetensors file of its own."
                )
        if identity.kind == "hub" and not all((folder / name).is_file() for name in names):
            _snapshot(identity, names)
        return folder


def _snapshot(identity: Identity, patterns: list[str]) -> Path:
    """A commit never changes, so files that are all cached need no network."""
    options: dict[str, Any] = {"revision": identity.version, "allow_patterns": patterns, "ignore_patterns": "*/*"}
    if "*.json" in patterns:
        with suppress(*HUB_ERRORS):
            folder = Path(snapshot_download(identity.location, local_files_only=True, **options))
            if (folder / "tokenizer.json").is_file() and (folder / "config.json").is_file():
                return folder
    with explained(f"model {identity.location}"):
        return Path(snapshot_download(identity.location, **options))


@contextmanager
def _loading(identity: Identity) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except torch.OutOfMemoryError:
        raise RunError(f"{identity.location} does not fit on the device. Free it, or run with --device cpu.") from None
    except (SafetensorError, OSError, ValueError, KeyError, RuntimeError, ImportError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{identity.location} can only be loaded by running its own code. If you have read that code and "
                "trust it, add trust_remote_code: true beside its name in the study."
            ) from None
        cause = str(error).strip().split("\n")[0][:300]
        raise RunError(
            f"{identity.location} cannot be loaded ({cause}). If a file is damaged, fetch or save it again."
        ) from None


@contextmanager
def _unmapped() -> Iterator[None]:
    """transformers reads even the weights that stay on disk. Mapped, they would all be resident until it is done."""
    module: Any = transformers.modeling_utils
    usual, module.safe_open = module.safe_open, lambda *file, **how: safe_open(*file, **how | {"backend": "pread"})
    logging.getLogger("accelerate.big_modeling").setLevel(logging.ERROR)
    try:
        yield
    finally:
        module.safe_open = usual


def _blocks_on_disk(outline: Any) -> dict[str, str]:
    stack = blocks(outline)
    inside = next(name for name, module in outline.named_modules() if module is stack)
    placement = {f"{inside}.{i}": "disk" for i in range(len(stack))}
    tensors = (*outline.named_parameters(remove_duplicate=False), *outline.named_buffers())
    owners = (name.rpartition(".")[0] or name for name, _ in tensors if not name.startswith(f"{inside}."))
    return placement | dict.fromkeys(owners, "cpu")


def _merged(model: Any, identity: Identity, folder: Path) -> Any:
    from peft import PeftConfig, PeftModel

    with _loading(identity):
        config = PeftConfig.from_pretrained(str(folder))
        if config.is_prompt_learning or getattr(config, "megatron_config", None):
            raise InputError("prompt-tuning and Megatron adapters are not supported")
        with safe_open(folder / "adapter_model.safetensors", "pt") as file:
            rows = [file.get_slice(key).get_shape()[0] for key in file.keys() if key.endswith("embed_tokens.weight")]  # noqa: SIM118
        if rows and rows[0] != model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(rows[0], mean_resizing=False)
        adapted = PeftModel(model, config)
        report = adapted.load_adapter(str(folder), "default")
        if unfit := [*report.missing_keys, *report.unexpected_keys]:
            raise InputError(f"the adapter does not fit {identity.parent}: see {unfit[0]}")
        # Merged into 16-bit weights, a small update would be rounded away.
        merged = adapted.merge_and_unload() if model.dtype == torch.float32 else adapted.get_base_model()
    return merged.eval().requires_grad_(False)
