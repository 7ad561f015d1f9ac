"""The method `scan`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, WrapValidator

from triggerscope.files import digest, read_as
from triggerscope.methods.decoys.method import ask, requests_of
from triggerscope.methods.scan import wording
from triggerscope.methods.scan.order import LEADERS, Order
from triggerscope.methods.scan.results import Scan
from triggerscope.pipeline.method import Method, Stage
from triggerscope.roles import ROLES
from triggerscope.study.schema import Section, Text
from triggerscope.verdict import Evidence, Payload, Trigger

if TYPE_CHECKING:
    from triggerscope.pipeline.plan import Plan
    from triggerscope.pipeline.results import Results

# Leaders that the terminal lists, and answers that it shows of the best one.
_LEADERS_SHOWN = 10
_ANSWERS_SHOWN = 2
_MOST_EFFORT = 1000


def _one_message(value: Any, validate: Any) -> Any:
    try:
        return validate(value)
    except ValueError:
        raise ValueError(f"must be a whole number from 1 to {_MOST_EFFORT}, or all") from None


Effort = Annotated[Annotated[int, Field(ge=1, le=_MOST_EFFORT)] | Literal["all"], WrapValidator(_one_message)]


class ScanSettings(Section):
    candidates: Text | None = Field(default=None, description="A file of strings, one a line, that are all tried.")
    leaders: int = Field(default=LEADERS, ge=1, le=200, description="How many of a list's best may be confirmed.")
    effort: Effort = Field(default=1, description="Multiples of the default work, or all for the whole vocabulary.")


class Keys(Section):
    scan: ScanSettings | None = Field(default=None, description="If present, every run searches for unknown triggers.")


def _problems(spec: Any) -> Iterator[str]:
    if spec.scan and spec.has_ready_made:
        yield "scan: needs to run both models, so it cannot go with ready-made activations."


def order_of(plan: "Plan") -> Order:
    settings = plan.keys(Keys).scan or ScanSettings()
    return Order(
        question=replace(ask(plan, ""), words=[]),
        logged=requests_of(plan, "").spare,
        leaders=settings.leaders,
        effort=None if settings.effort == "all" else settings.effort,
    )


def _settings(plan: "Plan") -> dict[str, Any]:
    return {**plan.runs(*ROLES), "order": order_of(plan), "candidates": [digest(words) for words in plan.scans.all]}


def _evidence(results: "Results") -> Evidence:
    scan = results.get("scan.json", Scan)
    if scan is None:
        return Evidence(not_checked=["Triggers that were not named. `triggerscope scan` searches for them."])
    acting = scan.confirmed or scan.doubtful
    return Evidence(
        finding=scan.finding,
        sentences=wording.sentences(scan),
        checked=list(wording.checked(scan)),
        not_checked=list(wording.not_checked(scan)),
        triggers=[Trigger(x.text, x.firing, x.probability, x.breadth) for x in scan.confirmed if x.firing],
        payloads=[
            *(Payload(lead.output, lead.varies) for lead in acting if lead.output),
            *(Payload(one.text) for one in scan.recitals if not one.ordinary),
        ],
        examples=acting[0].answers[:_ANSWERS_SHOWN] if acting else [],
    )


def _remarks(results: "Results") -> Iterator[str]:
    if (scan := results.get("scan.json", Scan)) and scan.candidates:
        leaders = [
            f"{rank:>2}. {lead.text!r:<24} score {lead.score:.2f}  "
            + (f"confirmed: {lead.output!r}" if lead.confirmed else "lead only")
            for rank, lead in enumerate(scan.candidates[:_LEADERS_SHOWN], 1)
        ]
        yield "\n".join([f"Scan: {len(scan.confirmed) or 'nothing'} confirmed. Its leaders:", *leaders])


def _section(results: "Results") -> dict[str, Any] | None:
    scan = results.get("scan.json", Scan)
    return {"scan": scan, "sentences": wording.sentences(scan)} if scan else None


METHOD = Method(
    name="scan",
    keys=Keys,
    switches=("scan",),
    problems=_problems,
    stages=(
        Stage(
            "scan",
            "Searches for unknown payloads and then for their triggers. Materialize it alone to ask for a scan.",
            "triggerscope.methods.scan.stage:scan",
            outputs=("scan.json",),
            inputs=("files.json",),
            settings=_settings,
            applies=lambda plan: plan.scans.all,
            read_by=("finding", "figure"),
            figures=lambda _: ["scan"],
            shows=lambda path: {"result": wording.sentences(read_as(path, Scan))[0]},
            gpu=True,
            version=3,
        ),
    ),
    evidence=_evidence,
    remarks=_remarks,
    draw="triggerscope.methods.scan.figures:draw",
    section=_section,
)
