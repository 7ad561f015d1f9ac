"""The method `location`."""

from typing import TYPE_CHECKING, Any

from triggerscope.files import read_as
from triggerscope.methods.decoys.method import Keys as DecoyKeys
from triggerscope.methods.location.results import Steering
from triggerscope.pipeline.method import Method, Stage
from triggerscope.verdict import Evidence

if TYPE_CHECKING:
    from triggerscope.pipeline.plan import Plan
    from triggerscope.pipeline.results import Results


def _settings(plan: "Plan") -> dict[str, Any]:
    spec = plan.spec
    arguments = {
        "trigger": spec.trigger,
        "templates": spec.templates,
        "layers": plan.layers,
        "payload": spec.payload,
        "max_tokens": spec.firing.max_tokens,
        "words": plan.keys(DecoyKeys).decoys.words,
    }
    return {**plan.runs("suspect"), "arguments": arguments}


def _details(results: "Results") -> dict[str, str]:
    steering = results.get("steering.json", Steering)
    return {"steering": steering.sentence} if steering else {}


def _section(results: "Results") -> dict[str, Any] | None:
    steering = results.get("steering.json", Steering)
    return {"steering": steering} if steering else None


METHOD = Method(
    name="location",
    stages=(
        Stage(
            "steering",
            "Whether removing the trigger's direction stops the payload, and adding it to decoys starts it. Needs a "
            "trigger and a payload.",
            "triggerscope.methods.location.steering:steering",
            outputs=("steering.json",),
            settings=_settings,
            applies=lambda plan: plan.spec.trigger and plan.spec.payload,
            read_by=("verdict", "figure"),
            figures=lambda _: ["steering"],
            shows=lambda path: {"result": read_as(path, Steering).sentence},
            gpu=True,
            version=2,
        ),
    ),
    # Where a backdoor lives says nothing of whether there is one.
    evidence=lambda _: Evidence(),
    details=_details,
    remarks=lambda results: _details(results).values(),
    draw="triggerscope.methods.location.figures:draw",
    section=_section,
)
