"""`status`."""

import json
from contextlib import closing
from typing import Any

from triggerscope.cli.show import unseen_sentences
from triggerscope.errors import InputError, RunError
from triggerscope.files import read_as, read_json
from triggerscope.pipeline.stages import FINDING, VERDICT
from triggerscope.store.audit import Audit
from triggerscope.store.ledger import Ledger
from triggerscope.store.sharing import without_a_study
from triggerscope.terminal import note, say, say_table
from triggerscope.verdict import Verdict
from triggerscope.workspace import Workspace


def status(*, as_json: bool) -> None:
    workspace = Workspace.current()
    with closing(Ledger(workspace)) as ledger:
        for folder in without_a_study(ledger):
            note(f"The study of {folder} is gone. `triggerscope forget {folder}` removes its results.")
        if not workspace.names():
            raise InputError(f"There are no studies in {workspace.root}. Run `triggerscope init`.")
        rows = [_row(Audit(ledger, name)) for name in workspace.names()]
    if as_json:
        say(json.dumps(rows, indent=1))
        return
    say_table(["study", "finding", "state"], [[row["study"], row["finding"] or "-", _state(row)] for row in rows])


def _state(row: dict[str, Any]) -> str:
    detail = row["problem"] or ", ".join(row["stale"])
    return ". ".join([row["state"] + (f": {detail}" if detail else ""), *row["unseen"]])


def _row(audit: Audit) -> dict[str, Any]:
    """A finding is shown only while it is fresh."""
    row: dict[str, Any] = {"study": audit.study, "state": "never run", "stale": [], "unseen": [], "problem": None}
    row |= {"finding": None, "headline": None}
    try:
        audit.workspace.study(audit.study)
        if not audit.has_run():
            return row
        plan, resolved = audit.preview()
        stale, folder = audit.stale(resolved), audit.workspace.artifacts(audit.study)
        row.update(state="out of date" if stale else "up to date", stale=stale, unseen=unseen_sentences(plan.unseen))
        if VERDICT.name not in stale:
            row |= {key: value for key, value in read_json(folder / "metrics.json").items() if key != "format_version"}
        if FINDING.name not in stale:
            verdict = read_as(folder / "finding.json", Verdict)
            row.update(finding=verdict.finding, headline=verdict.headline)
    except RunError as error:
        row.update(state="cannot run", problem=str(error))
    return row
