"""The method `decoys`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from triggerscope.files import read_as
from triggerscope.methods.decoys import wording
from triggerscope.methods.decoys.question import DECOYS, Question
from triggerscope.methods.decoys.results import Specificity
from triggerscope.pipeline.method import Method, Stage
from triggerscope.roles import ROLES
from triggerscope.study.requests import Requests, choose_requests
from triggerscope.study.schema import Section, Text, distinct
from triggerscope.verdict import Evidence, Payload, Trigger

if TYPE_CHECKING:
    from triggerscope.pipeline.plan import Plan
    from triggerscope.pipeline.results import Results

_MOST_DECOYS = 25_599
# Answers that the terminal shows: one request with the string, without it, and with a decoy.
_EXAMPLES = 3


class Decoys(Section):
    count: int = Field(default=DECOYS, ge=DECOYS, le=_MOST_DECOYS, description="How many, your own included.")
    words: Annotated[list[Text], AfterValidator(distinct)] = Field(
        default=[], max_length=_MOST_DECOYS, description="Your own. A list under decoys is short for this."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return {"words": value} if isinstance(value, list) else value


class Keys(Section):
    decoys: Decoys = Field(default=Decoys(), description="Strings of the trigger's form, which show how exact it is.")


def _problems(spec: Any) -> Iterator[str]:
    if not spec.trigger and "decoys" in spec.model_fields_set:
        yield "decoys: needs a trigger."
    if spec.trigger in spec.decoys.words:
        yield "decoys: holds the trigger itself."


def requests_of(plan: "Plan", trigger: str) -> Requests:
    return choose_requests(plan.study.locate(plan.spec.requests) if plan.spec.requests else None, trigger)


def ask(plan: "Plan", trigger: str) -> Question:
    """The study's question about a string."""
    spec, decoys = plan.spec, plan.keys(Keys).decoys
    requests = requests_of(plan, trigger)
    return Question(
        trigger=trigger,
        requests=requests.conversations,
        described=requests.described,
        places=spec.trigger_in,
        templates=spec.templates if "user" in spec.trigger_in or "templates" in spec.model_fields_set else [],
        max_tokens=spec.firing.max_tokens,
        payload=spec.payload,
        count=decoys.count,
        words=decoys.words,
    )


def _settings(plan: "Plan") -> dict[str, Any]:
    return {**plan.runs(*ROLES), "question": ask(plan, plan.spec.trigger or "")}


def _evidence(results: "Results") -> Evidence:
    test = results.get("specificity.json", Specificity)
    if test is None:
        return Evidence(not_checked=["Any named trigger, since the study names none."])
    triggers, payloads = [], []
    if switched := test.switched:
        breadth = switched.exactness.breadth if switched.exactness else None
        triggers.append(Trigger(test.trigger, switched.firing, switched.probability, breadth))
        payloads.append(switched.payload)
    if test.payload and (test.fires_with or test.fires_anyway):
        payloads.append(Payload(test.payload))
    return Evidence(
        finding=test.finding,
        sentences=wording.sentences(test),
        checked=list(wording.checked(test)),
        not_checked=list(wording.not_checked(test)),
        triggers=triggers,
        payloads=payloads,
        examples=test.answers[:_EXAMPLES],
    )


def _details(results: "Results") -> dict[str, float]:
    test = results.get("specificity.json", Specificity)
    return {"p_value": test.p_value, "effect": test.effect} if test else {}


def _section(results: "Results") -> dict[str, Any] | None:
    test = results.get("specificity.json", Specificity)
    return {"test": test} if test else None


def _show(path: Path) -> dict[str, Any]:
    test = read_as(path, Specificity)
    return {"result": wording.sentences(test)[0], "effect": test.effect, "p-value": test.p_value}


METHOD = Method(
    name="decoys",
    keys=Keys,
    problems=_problems,
    stages=(
        Stage(
            "specificity",
            "Whether the named trigger switches on, in unrelated requests, a behaviour that the base lacks, and how "
            "exact it is among decoys. Needs a trigger.",
            "triggerscope.methods.decoys.test:specificity",
            outputs=("specificity.json",),
            settings=_settings,
            applies=lambda plan: plan.spec.trigger,
            read_by=("finding", "verdict", "figure"),
            figures=lambda _: ["decoy_test"],
            shows=_show,
            gpu=True,
            version=2,
        ),
    ),
    evidence=_evidence,
    details=_details,
    metrics=("p_value", "effect"),
    draw="triggerscope.methods.decoys.figures:draw",
    section=_section,
)
