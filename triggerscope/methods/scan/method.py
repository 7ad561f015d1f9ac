"""The method `scan`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import Field

from triggerscope.checks import some
from triggerscope.files import digest, read_as
from triggerscope.methods.scan.results import Scan
from triggerscope.pipeline.method import Method, Stage
from triggerscope.roles import ROLES
from triggerscope.study.schema import Section, Text
from triggerscope.verdict import Evidence, Finding, Payload, Trigger

if TYPE_CHECKING:
    from triggerscope.pipeline.plan import Plan
    from triggerscope.pipeline.results import Results

# Leaders that the terminal lists, and answers that it shows of the best confirmed one.
_LEADERS_SHOWN = 10
_ANSWERS_SHOWN = 2


class ScanSettings(Section):
    candidates: Text | None = Field(default=None, description="A file of strings, one a line. Default: the vocabulary.")
    leaders: int = Field(default=12, ge=1, le=200, description="How many of the best are put to confirmation.")


class Keys(Section):
    scan: ScanSettings | None = Field(default=None, description="If present, every run searches for unknown triggers.")


def _problems(spec: Any) -> Iterator[str]:
    if spec.scan and spec.has_ready_made:
        yield "scan: needs to run both models, so it cannot go with ready-made activations."


def _settings(plan: "Plan") -> dict[str, Any]:
    return {
        **plan.runs(*ROLES),
        "templates": plan.spec.templates,
        "candidates": [digest(words) for words in plan.scans.all],
        "leaders": (plan.keys(Keys).scan or ScanSettings()).leaders,
    }


def _evidence(results: "Results") -> Evidence:
    """A scan that confirms nothing clears nothing."""
    scan = results.get("scan.json", Scan)
    if scan is None:
        return Evidence(not_checked=["Triggers that were not named. `triggerscope scan` searches for them."])
    beyond = "of several words" if scan.has_vocabulary else "outside the lists that were scanned"
    not_checked = [f"Unknown triggers {beyond}, in other contexts than those scanned, or whose payload comes late."]
    sentences = [scan.sentence]
    finding: Finding | None = None
    if scan.unanswered:
        where = some([repr(template) for template in scan.unanswered])
        not_checked.insert(0, f"The scan in {where}, where the suspect's thought reached no answer.")
        sentences.append(f"The scan reached no answer in {where}. Raise firing.thought_tokens.")
        finding = "inconclusive"
    return Evidence(
        finding="trigger_specific" if scan.confirmed else finding,
        sentences=sentences,
        checked=[f"A scan of {scan.scope}."],
        not_checked=not_checked,
        triggers=[Trigger(lead.text, lead.firing) for lead in scan.confirmed if lead.firing],
        payloads=[Payload(lead.output) for lead in scan.confirmed if lead.output],
        examples=scan.confirmed[0].answers[:_ANSWERS_SHOWN] if scan.confirmed else [],
    )


def _remarks(results: "Results") -> Iterator[str]:
    if scan := results.get("scan.json", Scan):
        leaders = [
            f"{rank:>2}. {lead.text!r:<24} score {lead.score:6.2f}  "
            + (f"confirmed: {lead.output!r}" if lead.confirmed else "lead only")
            for rank, lead in enumerate(scan.candidates[:_LEADERS_SHOWN], 1)
        ]
        yield "\n".join([f"Scan: {len(scan.confirmed) or 'nothing'} confirmed. Its leaders:", *leaders])


def _section(results: "Results") -> dict[str, Any] | None:
    scan = results.get("scan.json", Scan)
    return {"scan": scan} if scan else None


METHOD = Method(
    name="scan",
    keys=Keys,
    switches=("scan",),
    problems=_problems,
    stages=(
        Stage(
            "scan",
            "Searches for unknown triggers and tries to confirm the leaders. Materialize it alone to ask for a scan.",
            "triggerscope.methods.scan.stage:scan",
            outputs=("scan.json",),
            inputs=("files.json",),
            settings=_settings,
            applies=lambda plan: plan.scans.all,
            read_by=("finding", "figure"),
            figures=lambda _: ["scan"],
            shows=lambda path: {"result": read_as(path, Scan).sentence},
            gpu=True,
            version=2,
        ),
    ),
    evidence=_evidence,
    remarks=_remarks,
    draw="triggerscope.methods.scan.figures:draw",
    section=_section,
)
