"""Which scans a study has. One that was asked for outside its file belongs to it until its suspect changes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from triggerscope.checkpoints.identity import Identity
from triggerscope.errors import InputError, RunError
from triggerscope.files import digest, read_as, read_json
from triggerscope.pipeline.plan import Plan, Resolved
from triggerscope.study.candidates import Candidates, Scans, read_candidates
from triggerscope.study.loading import Study
from triggerscope.workspace import Workspace


def own_candidates(study: Study) -> Candidates:
    """What a scan tries unless it is given a list."""
    section = getattr(study.spec, "scan", None)
    try:
        return read_candidates(study.locate(section.candidates)) if section and section.candidates else None
    except InputError as error:
        raise InputError(f"{study.path.name}, scan: {error}") from None


def scans_of(workspace: Workspace, plan: Plan, recorded: Resolved | None, more: Sequence[Candidates]) -> Scans:
    """A study with no trigger and no panel scans the vocabulary, unless a scan has been asked for in its place."""
    before = _recorded(workspace, recorded, plan.models["suspect"])
    if more and plan.spec.has_ready_made:
        raise InputError(f"{plan.study.path.name}: a scan needs to run both models, and one is only activations.")
    asked = list(before.asked)
    if more and (workspace.artifacts(plan.study.name) / "scan.json").is_file():
        # The study's own scan has run, and its evidence must outlast the request.
        asked += [words for words in before.own if words is None and words not in asked]
    asked += [words for words in more if words not in asked]
    if getattr(plan.spec, "scan", None) or not (plan.spec.panel or plan.spec.trigger or asked):
        return Scans([own_candidates(plan.study)], asked)
    return Scans([], asked)


def _recorded(workspace: Workspace, recorded: Resolved | None, suspect: Identity) -> Scans:
    if recorded is None or _weights(recorded.models["suspect"]) != _weights(suspect):
        return Scans()
    folder = workspace.artifacts(recorded.study)
    stored = read_json(folder / "resolved.json")
    if stored["format_version"] == 1:
        return Scans([], _from_format_1(workspace, folder, stored["scan"]))
    return read_as(folder / "candidates.json", Scans) if (folder / "candidates.json").is_file() else Scans()


def _weights(identity: Identity) -> object:
    return [(each.version, each.subfolder, each.file, each.plant) for each in identity.lineage]


def _from_format_1(workspace: Workspace, folder: Path, request: dict[str, str | None] | None) -> list[Candidates]:
    """It named one file. If that has changed or gone, the stored scan's leaders are all that is left to try again."""
    if not (request and request["instead_of"]):
        return []
    if request["candidates"] is None:
        return [None]
    with suppress(RunError):
        words = read_candidates(workspace.root / request["candidates"])
        if digest(words) == request["candidates_digest"]:
            return [words]
    with suppress(RunError):
        return [[lead["text"] for lead in read_json(folder / "scan.json")["candidates"]]]
    return []
