"""Which exact checkpoint a study means: a Hub commit or a folder's content hash. Nothing here imports torch."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from triggerscope.errors import InputError, RunError
from triggerscope.files import digest, write_text
from triggerscope.study.schema import Plant, Source

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
SMALL_FILES = ("*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken")
_HASHED = (*SMALL_FILES, "*.safetensors", "*.py")
_HUB_SECONDS = 15


@dataclass(frozen=True)
class Identity:
    """`asked` is the study's own spelling. `location` is a Hub id, or a path from the workspace.

    An adapter's `parent` is the model under it. `plant` is a fine-tune still to be applied.
    """

    kind: Literal["hub", "folder", "activations"]
    asked: str
    location: str
    version: str
    layers: list[int]
    revision: str | None = None
    trust_remote_code: bool = False
    has_tokenizer: bool = False
    chat_template: str | None = field(default=None, repr=False)
    parent: "Identity | None" = None
    plant: Plant | None = None

    @property
    def fingerprint(self) -> str:
        """Equal for equal weights, wherever they are kept."""
        return digest([self.version, self.trust_remote_code, self.parent and self.parent.fingerprint, self.plant])

    @property
    def tokenizer_owner(self) -> "Identity":
        return self.parent.tokenizer_owner if self.parent and not self.has_tokenizer else self

    def __str__(self) -> str:
        name = f"{self.location} at {self.version}"
        if self.parent:
            name = f"the adapter {name} on {self.parent}"
        return f"a fine-tune of {name} (canary: {self.plant.canary})" if self.plant else name


def content_hash(path: Path, cache: Path) -> str:
    """Of a file, or of the files in a folder that a model is loaded from.

    A file is read again whenever its change time moves, which no overwrite can hide.
    """
    files = [path] if path.is_file() else sorted({file for pattern in _HASHED for file in path.glob(pattern)})
    hashes = {}
    for file in files:
        stat = file.stat()
        memo = cache / "hashes" / digest([str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
        if not memo.is_file():
            with file.open("rb") as stream:
                write_text(memo, hashlib.file_digest(stream, "sha256").hexdigest())
        hashes["" if file == path else file.name] = memo.read_text()
    return digest(hashes)


@dataclass(frozen=True)
class Resolver:
    """Resolves the sources of one study file, whose paths are relative to `folder`."""

    workspace: Path
    folder: Path
    cache: Path

    def resolve(self, source: Source, recorded: Identity | None, base: Identity | None = None) -> Identity:
        """The recorded identity stands where the pin cannot move, the weights are absent or the Hub is unreachable."""
        asked = source.model or source.activations or ""
        if recorded and (recorded.asked, recorded.revision) != (asked, source.revision):
            recorded = None
        path = self.folder / Path(asked).expanduser()
        if path.exists():
            if source.revision:
                raise InputError(f"{asked} is a folder, so it has no revision.")
            if path.is_file() != bool(source.activations):
                raise InputError(f"{asked}: a model is a folder, and ready-made activations are one file.")
            return self._local(source, asked, path, recorded, base)
        if recorded and recorded.kind != "hub":
            return recorded
        if source.activations or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", asked):
            raise InputError(f"{asked} was not found at {os.path.normpath(path)}. Paths start from the study file.")
        pinned = recorded and source.revision and re.fullmatch("[0-9a-f]{7,40}", source.revision)
        commit, files = (None, ()) if pinned else _hub_commit(asked, source.revision, recorded=bool(recorded))
        if recorded and commit in (None, recorded.version):
            under = recorded.parent
            parent = under and self._parent(under.asked, under.revision, source, recorded, base)
            return replace(recorded, trust_remote_code=source.trust_remote_code, parent=parent, plant=None)
        assert commit
        return self._described("hub", source, asked, commit, files, partial(_hub_file, asked, commit), recorded, base)

    def _local(
        self, source: Source, asked: str, path: Path, recorded: Identity | None, base: Identity | None
    ) -> Identity:
        inside = path.resolve().is_relative_to(self.workspace) or not Path(asked).expanduser().is_absolute()
        location = os.path.relpath(path.resolve(), self.workspace) if inside else asked
        files = [file.name for file in path.iterdir()] if path.is_dir() else []
        has_weights = any(name.endswith((".safetensors", ".bin")) for name in files)
        if recorded and recorded.kind == "folder" and not has_weights:
            return recorded
        version = content_hash(path, self.cache)
        if not source.activations:
            return self._described("folder", source, location, version, files, path.joinpath, recorded, base)
        if recorded and recorded.version == version:
            return Identity("activations", asked, location, version, recorded.layers)

        from triggerscope.models.ready_made import open_ready_made

        return Identity("activations", asked, location, version, open_ready_made(path).layers)

    def _described(
        self,
        kind: Literal["hub", "folder"],
        source: Source,
        location: str,
        version: str,
        files: Collection[str],
        fetch: Callable[[str], Path],
        recorded: Identity | None,
        base: Identity | None,
    ) -> Identity:
        def read(name: str) -> dict[str, Any]:
            try:
                return dict(json.loads(fetch(name).read_bytes())) if name in files else {}
            except (ValueError, TypeError):
                raise InputError(f"{location}: {name} is damaged. Fetch or save the checkpoint again.") from None

        parent = None
        if ADAPTER_CONFIG in files:
            adapter = read(ADAPTER_CONFIG)
            parent = self._parent(
                adapter.get("base_model_name_or_path"), adapter.get("revision"), source, recorded, base
            )
        elif "config.json" not in files:
            raise InputError(f"{location} has no config.json or {ADAPTER_CONFIG}, so it is not a model.")
        if not ({ADAPTER_WEIGHTS} if parent else {"model.safetensors", "model.safetensors.index.json"}) & set(files):
            raise InputError(
                f"{location} has no safetensors weights, and pickled ones are never loaded. If you trust it, load it "
                "and save it again with save_pretrained."
            )
        template = read("tokenizer_config.json").get("chat_template")
        if "chat_template.jinja" in files:
            template = fetch("chat_template.jinja").read_text("utf-8")
        elif isinstance(template, list):
            template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
        return Identity(
            kind=kind,
            asked=source.model or "",
            location=location,
            version=version,
            layers=parent.layers if parent else list(range(_depth(read("config.json"), location, source))),
            revision=source.revision,
            trust_remote_code=source.trust_remote_code,
            has_tokenizer=bool(
                {"tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json"} & set(files)
            ),
            chat_template=template
            or read("chat_template.json").get("chat_template")
            or (parent.chat_template if parent else None),
            parent=parent,
        )

    def _parent(
        self, name: str | None, revision: str | None, source: Source, recorded: Identity | None, base: Identity | None
    ) -> Identity:
        """The study's base, with its pin, if the adapter names it or names a folder of another machine."""
        here = name and (self.workspace / name).is_dir()
        if base and base.kind != "activations":
            same = name in (base.asked, base.location) and revision in (None, base.revision, base.version)
            if same or not name or (not here and name.startswith(("/", ".", "~"))):
                return base
        if not name or (name == source.model):
            raise InputError(f"{source.model}: the adapter does not name the model that it was trained on.")
        # A checkpoint's own files never choose whose code runs.
        below = Resolver(self.workspace, self.workspace, self.cache)
        return below.resolve(Source(model=name, revision=None if here else revision), recorded and recorded.parent)


def _depth(config: dict[str, Any], location: str, source: Source) -> int:
    text = config.get("text_config") or config
    for key in ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"):
        if isinstance(text.get(key), int):
            return int(text[key])

    from transformers import AutoConfig

    try:
        return int(AutoConfig.for_model(**config).get_text_config().num_hidden_layers)
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{location}: config.json does not say how many blocks {source.model} has.") from None


def _hub_commit(repo: str, revision: str | None, *, recorded: bool) -> tuple[str | None, Collection[str]]:
    """The commit and its files. Without the Hub: None if one is recorded, or else what is in the local cache."""
    from huggingface_hub import model_info, try_to_load_from_cache

    from triggerscope.hub_errors import HUB_ERRORS, explain, is_refusal

    try:
        info = model_info(repo, revision=revision, timeout=_HUB_SECONDS)
    except HUB_ERRORS as error:
        if recorded and not is_refusal(error):
            return None, ()
        for name in ("config.json", ADAPTER_CONFIG):
            cached = try_to_load_from_cache(repo, name, revision=revision)
            if isinstance(cached, str) and not is_refusal(error):
                return Path(cached).parent.name, os.listdir(Path(cached).parent)
        message = explain(error, f"model {repo}" + (f" at {revision}" if revision else ""))
        raise (InputError if is_refusal(error) else RunError)(message) from None
    return info.sha, [sibling.rfilename for sibling in info.siblings or ()]


def _hub_file(repo: str, commit: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    from triggerscope.hub_errors import explained

    with explained(f"model {repo}"):
        return Path(hf_hub_download(repo, name, revision=commit))
