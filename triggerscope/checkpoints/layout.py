"""What a checkpoint's files amount to, and which of them `from_pretrained` would load. No torch is imported."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from triggerscope.errors import InputError

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
# Each list is in the order in which its library looks.
_MODEL_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
# transformers prefers a distributed run's shards to any other weights in their folder.
_DISTRIBUTED = re.compile(r"shard-\d{5}-model-\d{5}-of-\d{5}\.safetensors")
_TEMPLATES = "additional_chat_templates"
_VOCABULARIES = ("tokenizer*.json", "vocab.*", "*.model", "*.model.v*", "*.tiktoken", "*.spm", "tekken.json")
_SMALL_FILES = ("*.json", "*.txt", "*.jinja", "*.bpe", "*.py", *_VOCABULARIES)
# Kinds of adapter that act on each token by itself, and so give the same result in any batch. The others insert
# tokens, mix a batch's rows, or load further repos and pickles by name.
ADAPTER_KINDS = frozenset(
    [
        "ADALORA",
        "BOFT",
        "C3A",
        "DELORA",
        "FOURIERFT",
        "GRALORA",
        "HIRA",
        "HRA",
        "IA3",
        "LN_TUNING",
        "LOHA",
        "LOKR",
        "LORA",
        "MISS",
        "OFT",
        "RANDLORA",
        "ROAD",
        "SHIRA",
        "TRAINABLE_TOKENS",
        "VBLORA",
        "VERA",
        "WAVEFT",
    ]
)
_REFUSED_SETTINGS = {
    "megatron_config": "imports a module of its choice",
    "layer_replication": "adds blocks, so that its layers do not correspond to a base's",
    "arrow_config": "routes between other adapters",
}


@dataclass(frozen=True)
class Layout:
    """`names` are paths inside the checkpoint, and `fetch` gives one as a local file."""

    location: str
    names: Collection[str]
    fetch: Callable[[str], Path]

    def read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.fetch(name).read_bytes())) if name in self.names else {}
        except (ValueError, TypeError):
            raise InputError(f"{self.location}: {name} is damaged. Fetch or save the checkpoint again.") from None

    @property
    def is_adapter(self) -> bool:
        return ADAPTER_CONFIG in self.names

    @property
    def has_model(self) -> bool:
        return CONFIG in self.names and self._entry() is not None

    @property
    def has_weights(self) -> bool:
        return self.has_model or any(name in self.names for name in _ADAPTER_WEIGHTS)

    @property
    def has_tokenizer(self) -> bool:
        """A tokenizer's settings alone would load as an empty vocabulary, unless they name code of its own."""
        names = [PurePosixPath(name) for name in self.small_files() if name != "tokenizer_config.json"]
        has_vocabulary = any(name.match(pattern) for name in names for pattern in _VOCABULARIES)
        return has_vocabulary or "auto_map" in self.read("tokenizer_config.json")

    def small_files(self) -> list[str]:
        """Configuration, tokenizer and code. An index counts as weights."""
        paths = [PurePosixPath(name) for name in self.names if not name.endswith(".index.json")]
        return sorted(
            str(path)
            for path in paths
            if str(path.parent) in (".", _TEMPLATES) and any(path.match(pattern) for pattern in _SMALL_FILES)
        )

    def _entry(self) -> str | None:
        """The weights file, or the index, that transformers starts from."""
        named = self.read(CONFIG).get("transformers_weights")
        return next((name for name in ([named] if named else _MODEL_WEIGHTS) if name in self.names), None)

    def model_weights(self, allow_pickle: bool) -> tuple[list[str], list[str]]:
        """The index, if there is one, and the files of tensors."""
        if CONFIG not in self.names:
            packed = next((name for name in self.names if name.endswith(".gguf")), None)
            nested = next((name.rpartition("/")[0] for name in self.names if name.endswith(f"/{CONFIG}")), None)
            hint = (
                f" Did you mean file: {packed}?" if packed else f" Did you mean subfolder: {nested}?" if nested else ""
            )
            raise InputError(f"{self.location} has no {CONFIG} or {ADAPTER_CONFIG}, so it is not a model.{hint}")
        if any(_DISTRIBUTED.fullmatch(name) for name in self.names):
            raise InputError(f"{self.location} is a distributed checkpoint. Load it, and save it with save_pretrained.")
        entry = self._entry()
        if entry is None:
            wanted = self.read(CONFIG).get("transformers_weights") or _MODEL_WEIGHTS[0]
            raise InputError(f"{self.location} has no weights that transformers would load: {wanted} is not there.")
        if not entry.endswith(".index.json"):
            return [], self._allowed([entry], allow_pickle)
        shards = sorted({str(name) for name in dict(self.read(entry).get("weight_map") or {}).values()})
        if absent := [name for name in shards if name not in self.names] or ([] if shards else ["nothing"]):
            raise InputError(f"{self.location}: {entry} names {absent[0]!r}, which is not one of its files.")
        return [entry], self._allowed(shards, allow_pickle)

    def adapter_weights(self, allow_pickle: bool) -> list[str]:
        settings = self.read(ADAPTER_CONFIG)
        if (kind := str(settings.get("peft_type"))) not in ADAPTER_KINDS:
            raise InputError(
                f"{self.location}: adapters of the kind {kind} cannot be audited, since they insert tokens of their "
                "own, depend on the batch, or load other repos or pickles. Merge it into its model if you trust it."
            )
        for key, reason in _REFUSED_SETTINGS.items():
            if settings.get(key):
                raise InputError(f"{self.location}: an adapter with {key} {reason}, and cannot be audited.")
        found = [name for name in _ADAPTER_WEIGHTS if name in self.names]
        if not found:
            raise InputError(f"{self.location} has {ADAPTER_CONFIG}, but no {_ADAPTER_WEIGHTS[0]}.")
        return self._allowed(found[:1], allow_pickle)

    def _allowed(self, names: list[str], allow_pickle: bool) -> list[str]:
        if not allow_pickle and (pickled := [name for name in names if not name.endswith(".safetensors")]):
            raise InputError(
                f"{self.location}: {pickled[0]} is a pickle, and pickled weights are not loaded unless you add "
                "allow_pickle: true beside the model's name. They are then read with torch's weights_only."
            )
        return names

    def chat_template(self) -> str | None:
        for name in (f"{_TEMPLATES}/default.jinja", "chat_template.jinja"):
            if name in self.names:
                return self.fetch(name).read_text("utf-8", errors="replace")
        template = self.read("tokenizer_config.json").get("chat_template")
        if isinstance(template, list):
            template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
        return str(template or self.read("chat_template.json").get("chat_template") or "") or None

    def depth(self) -> int:
        config = self.read(CONFIG)
        text = config.get("text_config") or config
        for key in ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"):
            if isinstance(text.get(key), int):
                return int(text[key])

        from transformers import AutoConfig

        try:
            return int(AutoConfig.for_model(**config).get_text_config().num_hidden_layers)
        except (ValueError, TypeError, AttributeError):
            raise InputError(f"{self.location}: {CONFIG} does not say how many blocks the model has.") from None

    def require_gguf(self, name: str) -> None:
        if name not in self.names or not name.endswith(".gguf"):
            raise InputError(f"{self.location}: file must name one of its .gguf files, and {name} is none.")

    def gguf_header(self, name: str) -> tuple[int, str | None]:
        """The depth and the chat template of a GGUF file."""
        from gguf import GGUFReader

        try:
            fields = GGUFReader(self.fetch(name)).fields
            depth = fields[f"{fields['general.architecture'].contents()}.block_count"].contents()
        except (ValueError, KeyError, IndexError):
            raise InputError(f"{self.location}: {name} is not a whole GGUF model. Fetch or save it again.") from None
        template = fields.get("tokenizer.chat_template")
        return int(depth), template.contents() if template else None
