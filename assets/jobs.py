"""The job that audits one study, and the schedule that reruns those that are out of date."""

import os
from contextlib import closing

import dagster as dg

from resources.store import PARTITION_TAG
from triggerscope.errors import RunError
from triggerscope.locks import is_held
from triggerscope.store.audit import Audit
from triggerscope.store.ledger import Ledger
from triggerscope.store.sharing import is_push_due
from triggerscope.terminal import printable
from triggerscope.workspace import Workspace

_GUIDE = """Audits one study. Click **Materialize all** and pick the study: each YAML file in `data/studies` is one.

Then open `verdict` for its finding and a link to its report. An asset that does not apply to the study stays missing,
and the check `up_to_date` fails on one that a change has outdated. To ask for a scan, materialize `scan` alone."""

audit_job = dg.define_asset_job("audit", description=_GUIDE)


@dg.schedule(job=audit_job, cron_schedule=os.environ.get("TRIGGERSCOPE_CRON") or "0 3 * * *")
def nightly(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
    """Reruns each study that has run before and is now out of date."""
    workspace = Workspace.current()
    queued = context.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED]))
    waiting = {run.tags.get(PARTITION_TAG) for run in queued}
    with closing(Ledger(workspace)) as ledger:
        reasons = {name: _reason_to_skip(Audit(ledger, name), name in waiting) for name in workspace.names()}
    skipped = [printable(f"{name}: {reason}") for name, reason in reasons.items() if reason]
    for line in skipped:
        context.log.info(f"Skipped {line}")
    requests = [dg.RunRequest(partition_key=name) for name, reason in reasons.items() if not reason]
    return requests or dg.SkipReason("; ".join(skipped) or "There are no studies.")


def _reason_to_skip(audit: Audit, queued: bool) -> str | None:
    if queued or is_held(audit.workspace.lock(audit.study)):
        return "already running"
    # An example that nobody has asked for would download its models in the night.
    if not audit.has_run():
        return "never run, so materialize it once first"
    try:
        return None if audit.stale(audit.preview()[1]) or is_push_due(audit.ledger) else "up to date"
    except RunError:
        return None  # The run shows the problem as a failure, where people look for one.
