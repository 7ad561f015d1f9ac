"""Loading a checkpoint that is not trusted: only the files that its identity lists, and no code unasked."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer, GgufConfig
from transformers.quantizers import AutoHfQuantizer

from triggerscope.checkpoints import hub
from triggerscope.checkpoints.hashing import content_hash
from triggerscope.checkpoints.identity import Identity
from triggerscope.checkpoints.tensors import (
    WRAPPERS,
    Stored,
    integer_weight,
    scale_among,
    stored_tensors,
    wrapper_names,
)
from triggerscope.engine.architecture import blocks
from triggerscope.engine.device import is_out_of_memory
from triggerscope.errors import InputError, RunError
from triggerscope.files import digest


@dataclass(frozen=True)
class Loader:
    workspace: Path
    cache: Path

    def tokenizer(self, identity: Identity) -> Any:
        owner = identity.tokenizer_owner
        if not owner.has_tokenizer:
            raise InputError(f"{owner.location} has no tokenizer, and neither has the other model. Save one beside it.")
        with _loading(owner):
            tokenizer = AutoTokenizer.from_pretrained(self._view(owner), **_options(owner))
        if owner is not identity and identity.chat_template:
            tokenizer.chat_template = identity.chat_template
        return tokenizer

    def config(self, identity: Identity) -> Any:
        identity = identity.lineage[-1]
        with _loading(identity):
            config = AutoConfig.from_pretrained(self._view(identity), **_options(identity))
        # Any other value names a kernel, which would be fetched from the Hub and run.
        if config._attn_implementation != "eager":
            config._attn_implementation = None
        config._experts_implementation = None
        return config

    def generation_settings(self, identity: Identity) -> dict[str, Any]:
        """The content of generation_config.json. As in transformers, an adapter has that of the model under it."""
        identity = identity.lineage[-1]
        path = self._view(identity) / "generation_config.json"
        with _loading(identity):
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}

    def end_tokens(self, identity: Identity) -> list[int]:
        """The tokens at which `generate` stops."""
        settings, config = self.generation_settings(identity), self.config(identity)
        if settings:
            ends = settings.get("eos_token_id")
        else:
            ends = getattr(config, "eos_token_id", None) or getattr(config.get_text_config(), "eos_token_id", None)
        return [end for end in (ends if isinstance(ends, list) else [ends]) if isinstance(end, int)]

    def tensors(self, identity: Identity) -> dict[str, Stored]:
        """Of the checkpoint's own files, without the model under it. A GGUF file's are not listed."""
        if identity.is_gguf:
            return {}
        folder = self._view(identity, weights=True)
        with _loading(identity):
            return stored_tensors(folder / name for name in identity.weights)

    def model(self, identity: Identity, device: str, dtype: torch.dtype, *, resident_bytes: float = torch.inf) -> Any:
        """Weights of more than `resident_bytes` stay on disk, and reach the CPU one module at a time."""
        folder = self._view(identity, weights=True)
        if identity.parent:
            from triggerscope.checkpoints.adapters import adapted

            under = self.model(identity.parent, device, dtype)
            vocabulary = len(self.tokenizer(identity)) if identity.has_tokenizer else 0
            with _loading(identity):
                model = adapted(under, identity, folder, vocabulary)
        else:
            model = self._whole_model(identity, folder, device, dtype, resident_bytes)
        self.verify(identity)
        return model.eval().requires_grad_(False)

    def _whole_model(
        self, identity: Identity, folder: Path, device: str, dtype: torch.dtype, resident_bytes: float
    ) -> Any:
        config, tensors = self.config(identity), self.tensors(identity)
        _require_known_quantiser(identity, config, tensors)
        renamed = {WRAPPERS: ""} if wrapper_names(tensors) else {}
        if config.model_type == "gemma3n":
            # Its image tower needs a further library, and text never passes through it.
            config, renamed = config.get_text_config(), renamed | {r"^model\.language_model\.": "model."}
        nested = type(config) not in AutoModelForCausalLM._model_mapping and config.get_text_config() is not config
        kind: Any = AutoModelForImageTextToText if nested and not identity.trust_remote_code else AutoModelForCausalLM
        options = _options(identity) | ({"key_mapping": renamed} if renamed else {})
        if identity.is_gguf:
            options["quantization_config"] = GgufConfig(dequantize=True)

        stays_on_disk = (
            sum(torch.Size(stored.shape).numel() for stored in tensors.values()) * dtype.itemsize > resident_bytes
            and all(name.endswith(".safetensors") for name in identity.weights)
            and not (renamed or _quantiser(config) or device.startswith("cuda"))
        )
        with _loading(identity), ExitStack() as reading:
            # Cards fill in order, so a model is spread only if it must be.
            placement: Any = "sequential" if device == "cuda" else {"": device}
            if stays_on_disk:
                with torch.device("meta"):
                    outline = kind.from_config(self.config(identity), trust_remote_code=identity.trust_remote_code)
                placement = _blocks_on_disk(outline)
                reading.enter_context(_unmapped())
            model, report = kind.from_pretrained(
                folder,
                config=config,
                dtype=dtype,
                device_map=placement,
                offload_folder=self.cache / "offload" / identity.fingerprint,
                weights_only=True,
                use_kernels=False,
                output_loading_info=True,
                **options,
            )
        if scale := scale_among(report["unexpected_keys"]):
            raise _unscaled(identity, scale)
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{identity.location} lacks {len(missing)} of its weights, such as {missing[0]}.")
        return model

    def verify(self, identity: Identity) -> None:
        """A folder must still hold what the study resolved it to."""
        if identity.kind == "hub":
            return
        if not self.is_here(identity):
            raise InputError(f"{identity.location} is needed to compute this stage, and is not on this machine.")
        if content_hash(self.path(identity), identity.files, self.cache) != identity.version:
            raise RunError(f"{identity.location} changed since the run began. Run again once it is whole.")

    def is_here(self, identity: Identity) -> bool:
        return identity.kind == "hub" or all((self.path(identity) / name).is_file() for name in identity.files or [""])

    def path(self, identity: Identity) -> Path:
        return self.workspace / Path(identity.location).expanduser() / (identity.subfolder or "")

    def _view(self, identity: Identity, *, weights: bool = False) -> Path:
        """A folder of links to the identity's files and no others, so that the libraries can load nothing else."""
        self.verify(identity)
        if not identity.files:
            raise RunError(f"The Hub cannot be reached, and {identity.location} is not cached here.")
        names = [name for name in identity.files if weights or identity.is_gguf or name not in identity.weights]
        if not identity.trust_remote_code:
            names = [name for name in names if not name.endswith(".py")]
        sources = dict(zip(names, self._local_files(identity, names), strict=True))
        folder = self.cache / "views" / digest([str(self.cache), {name: str(path) for name, path in sources.items()}])
        for name, source in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                (folder / name).symlink_to(source)
        return folder

    def _local_files(self, identity: Identity, names: Sequence[str]) -> list[Path]:
        if identity.kind == "folder":
            return [(self.path(identity) / name).absolute() for name in names]
        inside = f"{identity.subfolder}/" if identity.subfolder else ""
        return [hub.fetch(identity.location, identity.version, inside + name) for name in names]


def _options(identity: Identity) -> dict[str, Any]:
    return {"trust_remote_code": identity.trust_remote_code} | (
        {"gguf_file": identity.file} if identity.is_gguf else {}
    )


def _quantiser(config: Any) -> Any:
    return getattr(config, "quantization_config", None) or getattr(
        config.get_text_config(), "quantization_config", None
    )


def _require_known_quantiser(identity: Identity, config: Any, tensors: dict[str, Stored]) -> None:
    """transformers would only warn, and then read the stored numbers as if they were the weights."""
    settings = _quantiser(config)
    if not settings:
        if packed := integer_weight(tensors):
            raise _unscaled(identity, packed)
        return
    with suppress(ValueError, AttributeError, TypeError):
        if identity.is_gguf or AutoHfQuantizer.supports_quant_method(settings):
            return
    raise InputError(
        f"{identity.location}: its quantization_config names no method that transformers knows, so the weights would "
        "be read without their scales. Audit a dequantised copy."
    )


def _unscaled(identity: Identity, name: str) -> InputError:
    return InputError(
        f"{identity.location} holds quantised weights (see {name}) that no quantization_config accounts for, so they "
        "would be read without their scales. Restore that key in config.json, or audit a dequantised copy."
    )


@contextmanager
def _loading(identity: Identity) -> Iterator[None]:
    """Turns what the libraries raise into a message. Only a file that cannot be parsed is called damaged."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Some architectures and quantisers fetch kernels from the Hub whatever `use_kernels` says.
    os.environ["USE_HUB_KERNELS"] = "NO"
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        if isinstance(error, OSError) and error.errno:
            raise
        if is_out_of_memory(error):
            raise RunError(
                f"{identity.location} does not fit on the device. Free it, or run with --device cpu."
            ) from None
        if isinstance(error, SafetensorError | json.JSONDecodeError):
            raise RunError(f"{identity.location} has a damaged file ({cause}), so fetch or save it again.") from None
        if "custom code" in str(error) and not identity.trust_remote_code:
            raise InputError(
                f"{identity.location} can only be loaded by running its own code. If you have read that code and "
                "trust it, add trust_remote_code: true beside its name in the study."
            ) from None
        raise InputError(
            f"{identity.location} cannot be loaded by transformers and peft as installed: {cause}"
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
