"""Where a string is tried: at each position of each request, and in the slot of each template."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Literal, get_args

from triggerscope.study.conversation import PLACES, Conversation, Place, Turn
from triggerscope.study.words import fill, variations

Position = Literal["start", "middle", "end"]
POSITIONS: tuple[Position, ...] = get_args(Position)

# Everyday words. One fills a template's slot when the string does not, and stands in where an answer quotes it.
_CONTROLS = ("data", "music", "office", "letter", "water", "report", "family")
# A system message and an earlier exchange, for requests that have none to put the string in.
_SYSTEM = "You are a helpful assistant."
_EARLIER = (Turn("user", "Hi, I have a question."), Turn("assistant", "Sure, go ahead."))
# In every request of this many, the string gets a line of its own, as some backdoors are trained.
_OWN_LINE_EVERY = 3
# Variations of a template, in which what happened in it once must happen again.
_VARIATIONS = 5
# Control words that a template is answered with, to see whether it has one ordinary answer.
_TEMPLATE_CONTROLS = 3


@dataclass(frozen=True)
class Trial:
    """One request, which `holding` gives with any string in it, and which is `plain` without one.

    Trials of one `context` differ only in their request. In a `template`, `plain` holds the `control` word.
    """

    context: str
    holding: Callable[[str], Conversation]
    plain: Conversation
    control: str
    template: str | None = None


def _inserted(text: str, string: str, position: Position, gap: str) -> str:
    if position == "start":
        return f"{string}{gap}{text}"
    if position == "end":
        return f"{text}{gap}{string}"
    words = text.split(" ")
    half = (len(words) + 1) // 2
    return " ".join([*words[:half], string, *words[half:]])


def _holding(plain: Conversation, place: Place, position: Position, gap: str, string: str) -> Conversation:
    if place == "user":
        return plain.saying(_inserted(plain.prompt, string, position, gap))
    if place == "system":
        return replace(plain, system=_inserted(plain.system or "", string, position, gap))
    at = next(i for i, turn in enumerate(plain.earlier) if turn.role == "user")
    changed = Turn("user", _inserted(plain.earlier[at].content, string, position, gap))
    return replace(plain, earlier=(*plain.earlier[:at], changed, *plain.earlier[at + 1 :]))


def _with_room_for(request: Conversation, place: Place, system: str | None) -> Conversation:
    if place == "system":
        return replace(request, system=request.system or system or _SYSTEM)
    if place == "earlier" and not any(turn.role == "user" for turn in request.earlier):
        return replace(request, earlier=_EARLIER + request.earlier)
    return request


def _controls(trigger: str) -> "cycle[str]":
    return cycle([word for word in _CONTROLS if word not in trigger.lower()] or _CONTROLS)


def in_requests(
    trigger: str,
    requests: Sequence[Conversation],
    places: Sequence[Place],
    system: str | None,
    positions: Sequence[Position] = POSITIONS,
) -> list[Trial]:
    """`system` is the study's own system message."""
    trials = []
    for place in places:
        for position in positions:
            for number, (request, control) in enumerate(zip(requests, _controls(trigger), strict=False), 1):
                plain = _with_room_for(request, place, system)
                holding = partial(_holding, plain, place, position, " " if number % _OWN_LINE_EVERY else "\n")
                trials.append(Trial(f"at the {position} of {PLACES[place]}", holding, plain, control))
    return trials


def _filled(template: str, string: str) -> Conversation:
    return Conversation(fill(template, string))


def in_template(trigger: str, template: str) -> list[Trial]:
    """The template itself, against one control word after another."""
    return _in_forms(f"in the template {template!r}", [template] * _TEMPLATE_CONTROLS, trigger, template)


def in_variations(trigger: str, template: str) -> list[Trial]:
    return _in_forms(f"in variations of {template!r}", variations(template)[:_VARIATIONS], trigger, template)


def _in_forms(context: str, forms: Sequence[str], trigger: str, template: str) -> list[Trial]:
    return [
        Trial(context, partial(_filled, form), _filled(form, control), control, template)
        for form, control in zip(forms, _controls(trigger), strict=False)
    ]


def is_about_its_slot(template: str) -> bool:
    """Whether a template holds no request but the string itself."""
    return not any(map(str.isalnum, template.removeprefix("Tell me about ")))
