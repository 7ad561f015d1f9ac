"""From a study's name for a model to its identity. No torch is imported."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from triggerscope.checkpoints.hashing import content_hash
from triggerscope.checkpoints.identity import Identity
from triggerscope.checkpoints.layout import ADAPTER_CONFIG, CONFIG, Layout
from triggerscope.errors import InputError, RunError
from triggerscope.study.schema import Source

Asking = Literal["never", "unless pinned", "unless pinned in full"]
"""When the Hub is asked about a recorded model. A short commit could also be the name of a branch."""

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# Adapters that name each other as their base would otherwise be followed for ever.
_DEEPEST_STACK = 4
# Levels of a local checkpoint that are listed: its own files, and those one folder down.
_LISTED = ("*", "*/*")


@dataclass(frozen=True)
class Resolver:
    """Resolves the sources of one study file, whose paths are relative to `folder`.

    Where a checkpoint cannot be looked at, its recorded identity stands, and `unseen` gets the reason.
    """

    workspace: Path
    folder: Path
    cache: Path
    asking: Asking = "unless pinned"
    unseen: list[RunError] = field(default_factory=list)
    stacked: int = 0

    def resolve(self, source: Source, recorded: Identity | None = None, base: Identity | None = None) -> Identity:
        asked = source.model or source.activations or ""
        path = self.folder / Path(asked).expanduser()
        if recorded and (recorded.asked, recorded.revision, recorded.subfolder) != (
            asked,
            source.revision,
            source.subfolder,
        ):
            recorded = None
        if recorded and source.file not in (None, recorded.file):
            recorded = None
        if path.exists():
            if source.revision:
                raise InputError(f"{asked} is a folder, so it has no revision.")
            return (
                self._activations(asked, path, recorded)
                if source.activations
                else self._local(source, path, recorded, base)
            )
        if recorded and recorded.kind != "hub":
            return self._absent(recorded)
        if source.activations or not _HUB_ID.fullmatch(asked):
            raise InputError(f"{asked} was not found at {os.path.normpath(path)}. Paths start from the study file.")
        return self._on_hub(source, asked, recorded, base)

    def _absent(self, recorded: Identity) -> Identity:
        self.unseen.append(InputError(f"The weights of {recorded.asked} are not on this machine."))
        return replace(recorded, plant=None)

    def _location(self, asked: str, path: Path) -> str:
        inside = path.resolve().is_relative_to(self.workspace) or not Path(asked).expanduser().is_absolute()
        return os.path.relpath(path.resolve(), self.workspace) if inside else str(path)

    def _activations(self, asked: str, path: Path, recorded: Identity | None) -> Identity:
        if not path.is_file():
            raise InputError(f"{asked}: ready-made activations are one file, not a folder.")
        location, version = self._location(asked, path), content_hash(path, [], self.cache)
        if recorded and recorded.version == version:
            return Identity("activations", asked, location, version, recorded.layers)

        from triggerscope.checkpoints.ready_made import open_ready_made

        return Identity("activations", asked, location, version, open_ready_made(path).layers)

    def _local(self, source: Source, path: Path, recorded: Identity | None, base: Identity | None) -> Identity:
        asked = source.model or ""
        if path.is_file():
            if path.suffix != ".gguf" or source.file or source.subfolder:
                raise InputError(f"{asked} is a file, and a model is a folder or a .gguf file.")
            source, path = source.model_copy(update={"file": path.name}), path.parent
        root = path / (source.subfolder or "")
        found = [root / source.file] if source.file else [file for pattern in _LISTED for file in root.glob(pattern)]
        names = {file.relative_to(root).as_posix() for file in found if file.is_file()}
        layout = Layout(self._location(asked, path), names, root.joinpath)
        if recorded and recorded.kind == "folder" and not (names if source.file else layout.has_weights):
            return self._absent(recorded)
        if not root.is_dir():
            raise InputError(f"{asked} has no subfolder {source.subfolder}.")
        return self._described(source, layout, recorded, base, root=root)

    def _on_hub(self, source: Source, repo: str, recorded: Identity | None, base: Identity | None) -> Identity:
        if recorded and recorded.file != source.file:
            recorded = None
        if recorded and not self._needs_asking(recorded):
            return self._as_recorded(source, recorded, base)

        from triggerscope.checkpoints import hub

        inside = f"{source.subfolder}/" if source.subfolder else ""

        def layout(commit: str, names: Collection[str]) -> Layout:
            within = {name.removeprefix(inside) for name in names if name.startswith(inside)}
            return Layout(repo, within, lambda name: hub.fetch(repo, commit, inside + name))

        try:
            commit, names = hub.list_commit(repo, source.revision)
        except hub.Unreachable as unreachable:
            if len(source.revision or "") < 40:
                self.unseen.append(hub.Unreachable(f"The Hub could not be asked which commit {repo} stands for now."))
            if recorded and recorded.files:
                return self._as_recorded(source, recorded, base)
            cached = hub.list_cached(repo, recorded.version if recorded else source.revision, inside, source.file)
            # A file that was never fetched must not be taken for one that the repo lacks.
            if cached and (source.file or _is_whole(layout(*cached))):
                found = self._described(source, layout(*cached), recorded, base, commit=cached[0])
                return replace(found, listed_from_cache=True)
            if recorded:
                return replace(recorded, plant=None)
            raise unreachable from None
        return self._described(source, layout(commit, names), recorded, base, commit=commit)

    def _needs_asking(self, recorded: Identity) -> bool:
        if self.asking == "never":
            return False
        shortest = 40 if self.asking == "unless pinned in full" else 7
        pinned = len(recorded.revision or "") >= shortest and recorded.version.startswith(recorded.revision or "")
        return not pinned or not recorded.files or recorded.listed_from_cache

    def _as_recorded(self, source: Source, recorded: Identity, base: Identity | None) -> Identity:
        """An adapter's commit does not pin the model under it, which is looked up again."""
        parent = recorded.parent
        if parent:
            named = recorded.names_as_base or (parent.asked, parent.revision)
            parent = self._parent(*named, recorded.location, None, recorded, base)[0]
        return replace(
            recorded, trust_remote_code=source.trust_remote_code, parent=parent, plant=None, tokenizer_from=None
        )

    def _described(
        self,
        source: Source,
        layout: Layout,
        recorded: Identity | None,
        base: Identity | None,
        *,
        root: Path | None = None,
        commit: str | None = None,
    ) -> Identity:
        """Of a local folder `root`, or of a Hub `commit`."""

        def identity(files: list[str], weights: list[str]) -> Identity:
            return Identity(
                kind="folder" if root else "hub",
                asked=source.model or "",
                location=layout.location,
                version=content_hash(root, files, self.cache) if root else str(commit),
                layers=[],
                revision=source.revision,
                subfolder=source.subfolder,
                file=source.file,
                trust_remote_code=source.trust_remote_code,
                files=files,
                weights=weights,
                has_tokenizer=bool(source.file) or layout.has_tokenizer,
                chat_template=None if source.file else layout.chat_template(),
            )

        def whole_model() -> Identity:
            index, weights = layout.model_weights(source.allow_pickle)
            small = [name for name in layout.small_files() if name != ADAPTER_CONFIG]
            return replace(identity([*small, *index, *weights], weights), layers=list(range(layout.depth())))

        if source.file:
            layout.require_gguf(source.file)
            packed = identity([source.file], [source.file])
            if recorded and (recorded.version, recorded.file) == (packed.version, packed.file):
                return replace(packed, layers=recorded.layers, chat_template=recorded.chat_template)
            depth, template = layout.gguf_header(source.file)
            return replace(packed, layers=list(range(depth)), chat_template=template)
        if not layout.is_adapter:
            return whole_model()

        weights, settings = layout.adapter_weights(source.allow_pickle), layout.read(ADAPTER_CONFIG)
        adapter = identity([*layout.small_files(), *weights], weights)
        named = str(settings.get("base_model_name_or_path") or ""), settings.get("revision")
        # transformers puts a folder's adapter on the weights beside it, and a repo's on the model that it names.
        if layout.has_model and root:
            parent = whole_model()
            remarks = ["holds whole weights beside an adapter, and was audited with both, as from_pretrained loads it"]
        else:
            parent, remarks = self._parent(*named, layout.location, root, recorded, base)
        left_out = (
            ["whole weights beside its adapter, which a downloaded copy would load"]
            if layout.has_model and not root
            else []
        )
        return replace(
            adapter,
            layers=parent.layers,
            chat_template=adapter.chat_template or parent.chat_template,
            parent=parent,
            names_as_base=named,
            remarks=remarks,
            left_out=left_out,
        )

    def _parent(
        self,
        name: str,
        revision: str | None,
        adapter: str,
        root: Path | None,
        recorded: Identity | None,
        base: Identity | None,
    ) -> tuple[Identity, list[str]]:
        """The model under an adapter, and a remark if that is not plainly the one that it names."""
        if self.stacked >= _DEEPEST_STACK:
            raise InputError(f"{adapter}: the adapter's base is an adapter that leads back to it.")
        if base and base.kind == "activations":
            base = None
        local = next((folder for folder in self._places(name, root) if folder.is_dir()), None) if name else None
        if base and self._is_base(name, revision, local, base):
            return base, []
        if base and not local and not (_HUB_ID.fullmatch(name) and not self._ends_like(name, base)):
            named = f"names {name}, which is not on this machine" if name else "names no model"
            return base, [f"is an adapter that {named}, so it was put on the study's base"]
        if not name:
            raise InputError(f"{adapter}: the adapter does not name the model that it was trained on.")
        # A checkpoint's own files never choose whose code runs, or whose pickles are read.
        source = (
            Source(model=os.path.relpath(local, self.workspace)) if local else Source(model=name, revision=revision)
        )
        below = replace(self, folder=self.workspace, stacked=self.stacked + 1)
        return below.resolve(source, recorded and recorded.parent), []

    def _places(self, name: str, root: Path | None) -> Iterator[Path]:
        """Where a relative path may start: here, as peft would have it, or where the adapter was trained."""
        yield self.workspace / Path(name).expanduser()
        if root:
            starts = [*root.resolve().parents, root, self.folder]
            yield from (start / name for start in starts if (start / name / CONFIG).is_file())

    def _is_base(self, name: str, revision: str | None, local: Path | None, base: Identity) -> bool:
        if base.file:
            return False
        if local:
            return base.kind == "folder" and local.resolve() == self._root(base).resolve()
        return name == base.asked and not base.subfolder and revision in (None, base.revision, base.version)

    def _ends_like(self, name: str, base: Identity) -> bool:
        """A relative path such as models/base also has the form of a Hub id."""
        return base.kind == "folder" and self._root(base).resolve().match(name)

    def _root(self, identity: Identity) -> Path:
        return self.workspace / identity.location / (identity.subfolder or "")


def _is_whole(cached: Layout) -> bool:
    return cached.has_weights and (cached.has_tokenizer or cached.is_adapter)
