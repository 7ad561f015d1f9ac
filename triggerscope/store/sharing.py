"""Which results are shared, and the push that follows a run."""

from triggerscope.files import digest, read_json, write_text
from triggerscope.store import remote
from triggerscope.store.audit import Audit
from triggerscope.store.entries import folder_of
from triggerscope.store.ledger import Ledger, Locked, folders_of, objects_of
from triggerscope.terminal import note


def _of_present_studies(ledger: Ledger) -> Locked:
    present = {*ledger.workspace.names(), *ledger.workspace.study_files()}
    return {name: stage for name, stage in ledger.recorded().items() if folder_of(stage) in present}


def without_a_study(ledger: Ledger) -> list[str]:
    """Folders of results whose study file is gone, or no longer lists their suspect."""
    present = folders_of(_of_present_studies(ledger))
    return [folder for folder in folders_of(ledger.recorded()) if folder not in present]


def to_push(ledger: Ledger) -> Locked:
    """The entries of the studies that are still there. The others leave dvc.yaml, so that no clone asks for them."""
    for folder in without_a_study(ledger):
        note(f"Leaving out {folder}, whose study is gone. `triggerscope forget {folder}` removes its results.")
        ledger.relist(remove=ledger.names_in(folder))
    for folder in folders_of(_of_present_studies(ledger)):
        path = ledger.workspace.artifacts(folder) / "resolved.json"
        stored = read_json(path) if path.is_file() else {}
        # Format 1 stored a panel's whole address, with any token in it.
        if stored.get("format_version") == 1 and "://" in (stored["panel"] or ""):
            with (audit := Audit(ledger, folder)).lock():
                audit.resolve()
    return _of_present_studies(ledger)


def to_pull(ledger: Ledger) -> Locked:
    """As for `dvc pull`, the entries that dvc.yaml lists."""
    listed = ledger.listed()
    return {name: stage for name, stage in ledger.recorded().items() if name in listed}


def push_to_hub(ledger: Ledger, repo: str, *, public: bool = False) -> str:
    from triggerscope.store.hub import push

    locked = to_push(ledger)
    said = push(ledger, locked, repo, public=public)
    write_text(ledger.workspace.local / "pushed", _state(locked, repo))
    return said


def is_push_due(ledger: Ledger) -> bool:
    """Whether runs push by themselves, and the last push failed or results have changed since."""
    repo, mark = remote.pushes_to(ledger.workspace), ledger.workspace.local / "pushed"
    return bool(repo and not (mark.is_file() and mark.read_text() == _state(_of_present_studies(ledger), repo)))


def _state(locked: Locked, repo: str) -> str:
    return digest([repo, sorted(objects_of(locked))])
