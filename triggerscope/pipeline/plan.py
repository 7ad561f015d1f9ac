"""A study with every pin resolved and every default filled in. Making one never imports torch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from triggerscope.checkpoints.identity import Identity
from triggerscope.checkpoints.resolving import Asking, Resolver
from triggerscope.engine.framing import Framing
from triggerscope.errors import InputError, RunError
from triggerscope.files import digest, read_as, read_json
from triggerscope.roles import Role
from triggerscope.study.candidates import Scans
from triggerscope.study.loading import Study, StudyFileError, load_studies, locate
from triggerscope.study.panel import Panel
from triggerscope.study.panel_source import Kept, is_address, local_panel, study_panel
from triggerscope.study.schema import PLANTING_VERSION, Section, StudyFile
from triggerscope.workspace import Workspace

T = TypeVar("T")
Keys = TypeVar("Keys", bound=Section)

# Layers that are read unless the study lists them, as in the published study.
_DEFAULT_LAYERS = 9


@dataclass(frozen=True)
class Resolved:
    """resolved.json. Each section of `stages` holds all that its stage depends on, other than files."""

    study: str
    models: dict[Role, Identity]
    framings: dict[Role, Framing]
    panel: str | None
    panel_digest: str
    stages: dict[str, dict[str, Any]]
    panel_address_digest: str | None = None


@dataclass(frozen=True)
class Plan:
    """`unseen` says which checkpoints could not be looked at."""

    study: Study
    models: dict[Role, Identity]
    panel: Panel
    layers: list[int]
    headline_layer: int
    scans: Scans = field(default_factory=Scans)
    unseen: list[RunError] = field(default_factory=list)

    @property
    def spec(self) -> StudyFile:
        return self.study.spec

    def keys(self, kind: type[Keys]) -> Keys:
        """The study file, seen as one method's keys."""
        assert isinstance(self.spec, kind)
        return self.spec

    def framing(self, role: Role) -> Framing:
        prompt, templates = self.spec.prompt, [self.models[r].chat_template for r in (role, "suspect", "base")]
        format = prompt.format or ("chat_template" if any(templates) else "raw")
        template = next(filter(None, templates), None) if format == "chat_template" else None
        return Framing(format, prompt.system, prompt.suffix, template, self.spec.dtype, self.spec.firing.thought_tokens)

    def runs(self, *roles: Role) -> dict[str, Any]:
        """What the results of running these models depend on."""
        return {
            role: {
                "version": self.models[role].version,
                "fingerprint": self.models[role].fingerprint,
                "framing": digest(self.framing(role)),
                "planting": self.models[role].plant and PLANTING_VERSION,
            }
            for role in roles
        }


def read_studies(path: Path) -> list[Study]:
    """The file's studies. If it has mistakes, those of its panel are listed with them."""
    try:
        return load_studies(path)
    except StudyFileError as error:
        panel = error.raw.get("panel")
        try:
            if isinstance(panel, str) and not is_address(panel):
                local_panel(locate(path, panel), can_measure=True)
        except InputError as more:
            raise InputError(*error.problems, *more.problems) from None
        raise


def make_plan(workspace: Workspace, study: Study, recorded: Resolved | None, asking: Asking = "unless pinned") -> Plan:
    """Every mistake that can be seen without weights is reported at once."""
    errors: list[RunError] = []

    def attempt(key: str, step: Callable[[], T]) -> T | None:
        try:
            return step()
        except InputError as error:
            errors.append(InputError(f"{study.path.name}, {key}: {error}") if key else error)
        except RunError as error:
            errors.append(error)
        return None

    spec, known = study.spec, recorded.models if recorded else {}
    resolver = Resolver(workspace.root, study.path.parent, workspace.cache, asking)
    panel = attempt("", lambda: study_panel(study, _kept_panel(workspace, study, recorded), offline=asking == "never"))
    named = spec.base
    base = attempt("base", lambda: resolver.resolve(named, known.get("base"))) if named else None
    suspect = base
    if study.suspect.model or study.suspect.activations:
        suspect = attempt("suspect", lambda: resolver.resolve(study.suspect, known.get("suspect"), base))
    if suspect and not named:
        adapter = suspect
        base = attempt("base", lambda: _named_by(adapter))
    layers = attempt("layers", lambda: _layers(spec, suspect, base)) if suspect and base else None
    mistakes = [error for error in errors if isinstance(error, InputError)]
    if len(mistakes) > 1:
        raise InputError(*map(str, mistakes))
    if errors:
        raise (mistakes or errors)[0]

    assert suspect and base and panel and layers
    models: dict[Role, Identity] = {
        "suspect": replace(_with_tokenizer(suspect, base), plant=study.suspect.plant),
        "base": _with_tokenizer(base, suspect),
    }
    headline = layers[len(layers) // 2] if spec.headline_layer is None else spec.headline_layer
    plan = Plan(study, models, panel, layers, headline, unseen=resolver.unseen)
    if spec.prompt.format == "chat_template" and not plan.framing("suspect").template and base.kind != "activations":
        raise InputError(f"{study.path.name}, prompt.format: neither model has a chat template; use chatml or raw.")
    return plan


def _named_by(suspect: Identity) -> Identity:
    if not suspect.parent:
        raise InputError(f"is required, since {suspect.asked} is not an adapter and so names no model of its own.")
    return suspect.parent


def _with_tokenizer(model: Identity, other: Identity) -> Identity:
    """A model that was saved without a tokenizer gets the other's."""
    lender = other.tokenizer_owner
    if model.kind == "activations" or model.tokenizer_owner.has_tokenizer or not lender.has_tokenizer:
        return model
    return replace(model, tokenizer_from=lender)


def _layers(spec: StudyFile, suspect: Identity, base: Identity) -> list[int]:
    if "activations" not in (suspect.kind, base.kind) and suspect.layers != base.layers:
        raise InputError(
            f"the suspect has {len(suspect.layers)} blocks and the base {len(base.layers)}, so their layers do not "
            "correspond. Name a base of the same depth."
        )
    shared = sorted(set(suspect.layers) & set(base.layers))
    if not shared:
        raise InputError("the models have none in common. Layers count from 0.")
    headline = [] if spec.headline_layer is None else [spec.headline_layer]
    spread = [shared[int((i + 0.5) * len(shared) / _DEFAULT_LAYERS)] for i in range(_DEFAULT_LAYERS)]
    layers = sorted({*(spec.layers or spread), *headline})
    if absent := [layer for layer in layers if layer not in shared]:
        raise InputError(f"the models have {shared[0]} to {shared[-1]}, and not {absent[0]}. Layers count from 0.")
    return layers


def _kept_panel(workspace: Workspace, study: Study, recorded: Resolved | None) -> Kept | None:
    address = study.spec.panel
    if not (recorded and address and is_address(address)):
        return None
    # Format 1 stored the address itself, and its reader dropped some columns.
    current = recorded.panel_address_digest == digest(address)
    if current or recorded.panel == address:
        path = workspace.artifacts(study.name) / "panel.json"
        with suppress(RunError):
            if digest({"rows": read_json(path).get("rows")}) == recorded.panel_digest:
                return Kept(read_as(path, Panel), current)
    return None
