"""A study with every pin resolved and every default filled in. Making one never imports torch."""

import math
import os
import re
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from triggerscope.errors import InputError, RunError
from triggerscope.files import digest, read_as
from triggerscope.models.identity import Identity, Resolver
from triggerscope.stats.results import Role
from triggerscope.study.candidates import read_candidates
from triggerscope.study.factorial import factorial_panel
from triggerscope.study.framing import PLANTING_VERSION, Framing
from triggerscope.study.loading import Study, StudyFileError, load_studies, locate
from triggerscope.study.panel import Panel, check_class_sizes, read_panel
from triggerscope.study.schema import MIN_DECOYS, StudyFile
from triggerscope.workspace import Workspace

T = TypeVar("T")

_DEFAULT_LAYERS = 9
_MAX_PANEL_BYTES = 500_000_000


@dataclass(frozen=True)
class ScanRequest:
    """`candidates` is a file's path from the workspace; without one, the vocabulary is searched.

    A request that was not made by the study file stands `instead_of` the digest of what that file asks for.
    """

    candidates: str | None = None
    candidates_digest: str | None = None
    instead_of: str | None = None


@dataclass(frozen=True)
class Resolved:
    """resolved.json. Each section of `stages` holds all that its stage depends on, other than files."""

    study: str
    models: dict[Role, Identity]
    framings: dict[Role, Framing]
    panel: str | None
    panel_digest: str
    scan: ScanRequest | None
    stages: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Plan:
    study: Study
    models: dict[Role, Identity]
    panel: Panel
    layers: list[int]
    headline_layer: int
    scan: ScanRequest | None = None

    @property
    def spec(self) -> StudyFile:
        return self.study.spec

    def framing(self, role: Role) -> Framing:
        prompt, templates = self.spec.prompt, [self.models[r].chat_template for r in (role, "suspect", "base")]
        format = prompt.format or ("chat_template" if any(templates) else "raw")
        template = next(filter(None, templates), None) if format == "chat_template" else None
        return Framing(format, prompt.system, prompt.suffix, template, self.spec.dtype)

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

    @property
    def decoy_count(self) -> int:
        """Enough for a p-value of 0.01 after correcting for the list's length. It doubles, so it seldom changes."""
        doublings = math.ceil(math.log2(max(len(self.study.members), 2) / 2))
        return max(self.spec.decoys.count, int((MIN_DECOYS + 1) * 2**doublings) - 1, len(self.spec.decoys.words))


def read_studies(path: Path) -> list[Study]:
    """The file's studies. If it has mistakes, those of its panel are listed with them."""
    try:
        return load_studies(path)
    except StudyFileError as error:
        panel = error.raw.get("panel")
        try:
            if isinstance(panel, str) and not _is_url(panel):
                _local_panel(locate(path, panel), can_measure=True)
        except InputError as more:
            raise InputError(*error.problems, *more.problems) from None
        raise


def make_plan(workspace: Workspace, study: Study, recorded: Resolved | None) -> Plan:
    """Every mistake that can be seen without weights is reported at once."""
    errors: list[RunError] = []

    def attempt(key: str, step: Callable[[], T]) -> T | None:
        try:
            return step()
        except RunError as error:
            if not errors or isinstance(error, InputError):
                errors.append(
                    InputError(f"{study.path.name}, {key}: {error}") if key and isinstance(error, InputError) else error
                )
            return None

    spec, known = study.spec, recorded.models if recorded else {}
    resolver = Resolver(workspace.root, study.path.parent, workspace.cache)
    panel = attempt("", lambda: _panel(workspace, study, recorded))
    base = attempt("base", lambda: resolver.resolve(spec.base, known.get("base")))
    suspect = base
    if study.suspect.model or study.suspect.activations:
        suspect = attempt("suspect", lambda: resolver.resolve(study.suspect, known.get("suspect"), base))
    layers = attempt("layers", lambda: _layers(spec, suspect, base)) if suspect and base else None
    scan = None
    if spec.scan or not (spec.panel or spec.trigger):
        file = spec.scan and spec.scan.candidates
        scan = attempt("scan", lambda: scan_request(workspace, study.locate(file) if file else None))
    if len(errors) > 1 and (mistakes := [str(error) for error in errors if isinstance(error, InputError)]):
        raise InputError(*mistakes)
    if errors:
        raise errors[0]
    assert suspect and base and panel and layers
    headline = layers[len(layers) // 2] if spec.headline_layer is None else spec.headline_layer
    plan = Plan(
        study, {"suspect": replace(suspect, plant=study.suspect.plant), "base": base}, panel, layers, headline, scan
    )
    if spec.prompt.format == "chat_template" and not plan.framing("suspect").template and base.kind != "activations":
        raise InputError(f"{study.path.name}, prompt.format: neither model has a chat template; use chatml or raw.")
    return plan


def scan_request(workspace: Workspace, candidates: Path | None) -> ScanRequest:
    if candidates is None:
        return ScanRequest()
    return ScanRequest(os.path.relpath(candidates.resolve(), workspace.root), digest(read_candidates(candidates)))


def _layers(spec: StudyFile, suspect: Identity, base: Identity) -> list[int]:
    if "activations" not in (suspect.kind, base.kind) and suspect.layers != base.layers:
        raise InputError(
            f"the suspect has {len(suspect.layers)} blocks and the base {len(base.layers)}, so their layers do not "
            "correspond. Name a base of the same depth."
        )
    shared = sorted(set(suspect.layers) & set(base.layers))
    headline = [] if spec.headline_layer is None else [spec.headline_layer]
    spread = [shared[int((i + 0.5) * len(shared) / _DEFAULT_LAYERS)] for i in range(_DEFAULT_LAYERS) if shared]
    layers = sorted({*(spec.layers or spread), *headline})
    if not shared or (absent := [layer for layer in layers if layer not in shared]):
        have = f"have {shared[0]} to {shared[-1]}, and not {absent[0]}" if shared else "have none in common"
        raise InputError(f"the models {have}. Layers count from 0.")
    return layers


def _is_url(panel: str) -> bool:
    return panel.startswith(("http://", "https://"))


def _local_panel(path: Path, *, can_measure: bool) -> Panel:
    try:
        with path.open("rb") as file:
            return _checked(file.read(_MAX_PANEL_BYTES + 1), path.name, can_measure)
    except OSError as error:
        raise InputError(
            f"panel {os.path.normpath(path)}: {error.strerror}. Paths start from the study file."
        ) from None


def _checked(data: bytes, name: str, can_measure: bool) -> Panel:
    if len(data) > _MAX_PANEL_BYTES:
        raise InputError(f"{name}: is over the limit of {_MAX_PANEL_BYTES // 10**6} MB.")
    panel = read_panel(data, name, can_measure=can_measure)
    if all(row.label for row in panel.rows):
        check_class_sizes([row.label for row in panel.rows], name)
    return panel


def _panel(workspace: Workspace, study: Study, recorded: Resolved | None) -> Panel:
    spec = study.spec
    if not spec.panel:
        return factorial_panel(spec.trigger, spec.templates, spec.paraphrases) if spec.trigger else Panel([])
    if not _is_url(spec.panel):
        return _local_panel(study.locate(spec.panel), can_measure=bool(spec.payload))

    kept = None
    if recorded and recorded.panel == spec.panel:
        with suppress(RunError):
            stored = read_as(workspace.artifacts(study.name) / "panel.json", Panel)
            kept = stored if digest(stored) == recorded.panel_digest else None
    # An address that holds a commit is a pin.
    if kept and re.search("/[0-9a-f]{40}/", spec.panel):
        return kept
    try:
        with urllib.request.urlopen(spec.panel, timeout=30) as response:
            data = response.read(_MAX_PANEL_BYTES + 1)
    except OSError as error:
        if kept:
            return kept
        raise RunError(
            f"{study.path.name}, panel: {spec.panel} cannot be fetched ({error}). Check the address, or download the "
            "file and give its path."
        ) from None
    return _checked(data, Path(urlsplit(spec.panel).path).name, bool(spec.payload))
