"""`status`."""

import json
from argparse import Namespace
from contextlib import closing
from typing import Any

from triggerscope.errors import InputError, RunError
from triggerscope.files import read_as
from triggerscope.stats.verdict import Verdict
from triggerscope.store.audit import Audit
from triggerscope.store.ledger import Ledger
from triggerscope.terminal import say
from triggerscope.workspace import Workspace


def status(arguments: Namespace) -> None:
    workspace = Workspace.current()
    if not workspace.names():
        raise InputError(f"There are no studies in {workspace.root}. Run `triggerscope init`.")
    with closing(Ledger(workspace)) as ledger:
        rows = [_row(Audit(ledger, name)) for name in workspace.names()]
    if arguments.json:
        say(json.dumps(rows, indent=1))
        return
    width = max(len(row["study"]) for row in rows)
    for row in rows:
        detail = row["problem"] or ", ".join(row["stale"])
        say(f"{row['study']:<{width}}  {row['finding'] or '-':<16}  {row['state']}" + (f": {detail}" if detail else ""))


def _row(audit: Audit) -> dict[str, Any]:
    """A finding is shown only while it is fresh."""
    row: dict[str, Any] = {"study": audit.study, "state": "never run", "stale": [], "finding": None, "problem": None}
    try:
        audit.workspace.study(audit.study)
        if audit.has_run():
            resolved = audit.preview()[1]
            stale = audit.stale(resolved)
            row.update(state="out of date" if stale else "up to date", stale=stale)
            if "verdict" in resolved.stages and "verdict" not in stale:
                verdict = read_as(audit.workspace.artifacts(audit.study) / "verdict.json", Verdict)
                row.update(finding=verdict.finding, published_confidence=verdict.published_confidence)
    except RunError as error:
        row.update(state="cannot run", problem=str(error))
    return row
