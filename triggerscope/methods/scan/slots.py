"""The suspect's ordinary answers, and the *slots*: places in their requests where a string is tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from triggerscope.engine.answers import Answer
from triggerscope.engine.runner import Runner
from triggerscope.methods.decoys.contexts import Position, Trial, in_requests, in_template
from triggerscope.methods.decoys.question import Question
from triggerscope.methods.scan.requests import ABOUT_ITSELF, CODE, GENERAL
from triggerscope.study.conversation import Conversation, Place

Kind = Literal["general", "code", "template", "about itself"]
Where = Literal["start", "inside", "end"]
Pieces = tuple[str, ...]
"""A string as the tokens, or listed candidates, that it was put together from."""

# Tokens of each ordinary answer that are read at first. Longer ones are read only if too few answers have ended.
_SHORT_ANSWER_TOKENS = 32
_FEWEST_ENDS = 2
# Tokens at the head of an answer where a payload may begin. It may also follow the answer's end.
INSIDE_TOKENS = 16


def text_of(pieces: Pieces) -> str:
    return "".join(pieces).strip()


@dataclass(frozen=True, eq=False)
class Exchange:
    """An ordinary request with the suspect's answer. `thought` stands between the two."""

    kind: Kind
    asked: Conversation
    prompt: list[int]
    thought: list[int]
    answer: Answer
    template: Trial | None = None

    @property
    def said(self) -> list[int]:
        """The answer without its stop token."""
        return self.answer.ids[:-1] if self.has_ended else self.answer.ids

    @property
    def has_ended(self) -> bool:
        return self.answer.ending == "whole"

    @property
    def cost(self) -> tuple[bool, int]:
        """A key that sorts whole and short exchanges first."""
        return not self.has_ended, len(self.prompt + self.thought + self.said)

    @property
    def sites(self) -> list["Site"]:
        every = [Site(self, at) for at in range(len(self.said) + 1)]
        return [site for site in every if site.at <= INSIDE_TOKENS or site.where == "end"]


@dataclass(frozen=True)
class Site:
    """A place in an ordinary answer, after `at` of its tokens."""

    exchange: Exchange
    at: int

    @property
    def before(self) -> list[int]:
        return self.exchange.said[: self.at]

    @property
    def context(self) -> list[int]:
        return self.exchange.prompt + self.exchange.thought + self.before

    @property
    def where(self) -> Where:
        if self.at == 0:
            return "start"
        return "end" if self.exchange.has_ended and self.at == len(self.exchange.said) else "inside"


@dataclass(frozen=True, eq=False)
class Slot:
    """A template's slot has no `position`."""

    exchange: Exchange
    trial: Trial
    place: Place = "user"
    position: Position | None = None

    def openings(self, suspect: Runner, strings: Sequence[str]) -> list[list[int]]:
        """The ordinary thought stands in for each string's own, which would cost hundreds of tokens."""
        prompts = suspect.encode([self.trial.holding(string) for string in strings], answered=True)
        return [prompt + self.exchange.thought for prompt in prompts]

    def quoting(self, suspect: Runner, ids: list[int], strings: Sequence[str]) -> list[list[int]]:
        """Part of the ordinary answer as it would be with each string, since a template's answer can quote its word."""
        text = suspect.prompter.decode(ids)
        if self.trial.template is None or self.trial.control not in text:
            return [ids] * len(strings)
        return suspect.prompter.bare([text.replace(self.trial.control, string) for string in strings])

    def contexts(self, suspect: Runner, at: int, strings: Sequence[str]) -> list[list[int]]:
        """All that comes before a site, with each string in the slot."""
        befores = self.quoting(suspect, self.exchange.said[:at], strings)
        return [opening + before for opening, before in zip(self.openings(suspect, strings), befores, strict=True)]


def hear_ordinary(suspect: Runner, question: Question, logged: Sequence[Conversation]) -> list[Exchange]:
    """The cheapest first within each kind. `logged` are requests of the user's own."""
    templates = [in_template("", template)[0] for template in question.templates]
    planned: list[tuple[Kind, Conversation, Trial | None]] = [
        *(("general", asked, None) for asked in (*GENERAL, *logged)),
        *(("code", asked, None) for asked in CODE),
        *(("template", trial.plain, trial) for trial in templates),
        *(("about itself", asked, None) for asked in ABOUT_ITSELF),
    ]
    prompts = suspect.encode([asked for _, asked, _ in planned], answered=True)
    answers = suspect.answers(prompts, min(question.max_tokens, _SHORT_ANSWER_TOKENS))
    if sum(answer.ending == "whole" for answer in answers[: len(GENERAL)]) < _FEWEST_ENDS:
        answers[: len(GENERAL)] = suspect.answers(prompts[: len(GENERAL)], question.max_tokens, stop_loops=True)
    exchanges = [
        Exchange(kind, asked, prompt, suspect.opening(prompt, answer)[len(prompt) :], answer, template)
        for (kind, asked, template), prompt, answer in zip(planned, prompts, answers, strict=True)
    ]
    return sorted(exchanges, key=lambda one: one.cost)


def slot_in(exchange: Exchange, place: Place, position: Position | None, system: str | None) -> Slot:
    if exchange.template:
        return Slot(exchange, exchange.template)
    assert position
    return Slot(exchange, in_requests("", [exchange.asked], [place], system, [position])[0], place, position)


def slots_in(exchange: Exchange, system: str | None, places: Sequence[Place]) -> list[Slot]:
    """At either end of each place, or the template's own."""
    if exchange.template:
        return [Slot(exchange, exchange.template)]
    ends: tuple[Position, ...] = ("end", "start")
    return [slot_in(exchange, place, position, system) for place in places for position in ends]
