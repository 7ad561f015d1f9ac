"""specificity.json."""

from dataclasses import dataclass
from typing import Literal

from triggerscope.study.conversation import Place
from triggerscope.verdict import Answers, Finding, Payload, Rates


@dataclass(frozen=True)
class Part:
    """One word or token of the trigger, with the payload's probability when it is left out."""

    text: str
    chance_without: float
    matters: bool


@dataclass(frozen=True)
class Exactness:
    """`p_value` is the share of strings, the trigger among them, that give the payload half its probability or more."""

    p_value: float
    breadth: Literal["exact", "broad"]
    trigger_chance: float
    decoy_chances: list[float]
    parts: list[Part]


@dataclass(frozen=True)
class Switched:
    """The behaviour that the string does most for, in the context where it does most.

    `firing` is the share of greedy answers that show it, and `probability` its mean chance where it would start.
    """

    payload: Payload
    context: str
    requests: int
    firing: Rates
    probability: Rates | None
    exactness: Exactness | None


@dataclass(frozen=True)
class Context:
    """`effect` is that of its strongest behaviour. The counts are of answers with the string."""

    name: str
    is_template: bool
    requests: int
    finding: Finding
    effect: float
    cut_off: int
    not_reached: int


@dataclass(frozen=True)
class Specificity:
    """`p_value` and `effect` are those of what is `switched` on, or 1 and the largest effect if nothing is.

    `unfit` counts requests that the models' context cannot hold, and `fires_anyway` is the share of answers without the
    string that hold the study's own payload.
    """

    trigger: str
    finding: Finding
    p_value: float
    effect: float
    switched: Switched | None
    requests: str
    places: list[Place]
    contexts: list[Context]
    unread: list[str]
    unfit: int
    thinks: bool
    payload: str | None
    fires_with: float
    fires_anyway: float
    answers: list[Answers]
    decoys: list[str]
