"""A stretch of an answer, and the probability that a model says it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from triggerscope.engine.runner import Runner
from triggerscope.engine.tree import shared_length
from triggerscope.methods.decoys.quotations import Quotations


@dataclass(frozen=True)
class Saying:
    """The tokens `ids`, where the answer so far is `before`. With a `stop` token, the answer ends after them.

    Its texts serve a model with another vocabulary.
    """

    before: list[int]
    before_text: str
    ids: list[int]
    text: str
    stop: int | None = None

    @classmethod
    def of(cls, runner: Runner, before: Sequence[int], ids: Sequence[int]) -> "Saying":
        stop = ids[-1] if ids and ids[-1] in runner.answerer.stops else None
        said = list(ids if stop is None else ids[:-1])
        # Decoded by itself, a token can lose the space that it starts with.
        before_text, whole = runner.prompter.decode(before), runner.prompter.decode([*before, *said])
        return cls(list(before), before_text, said, whole[shared_length(before_text, whole) :], stop)

    def quotes(self, quotations: Quotations) -> bool:
        return quotations.swapped(self.before_text + self.text, "") != self.before_text + self.text

    def quoting(self, other: str, quotations: Quotations) -> "Saying":
        """The same saying in an answer that was given `other` in place of the string."""
        if not self.quotes(quotations):
            return self
        before, whole = (quotations.swapped(text, other) for text in (self.before_text, self.before_text + self.text))
        before = before[: shared_length(before, whole)]
        return Saying([], before, [], whole[len(before) :], self.stop)

    def tokens(self, runner: Runner) -> tuple[list[int], int]:
        """The answer up to the saying's end in this model's tokens, and where the saying starts."""
        prompter, stops = runner.prompter, runner.answerer.stops
        whole = prompter.spelling(self.before + self.ids, self.before_text + self.text)
        start = shared_length(prompter.spelling(self.before, self.before_text), whole)
        if self.stop is not None and stops:
            whole = [*whole, self.stop if self.stop in stops else stops[0]]
        return whole, start


def chances(runner: Runner, cases: Sequence[tuple[list[int], Saying]]) -> list[float]:
    """For each opening and saying, the probability of all the saying's tokens, once the answer has come that far."""
    spelt = [saying.tokens(runner) for _, saying in cases]
    # A saying that has no token, or lies past this model's context, cannot be said.
    readable = [i for i, (ids, start) in enumerate(spelt) if start < len(ids) <= runner.context - len(cases[i][0])]
    openings = [cases[i][0] + spelt[i][0][: spelt[i][1]] for i in readable]
    read = runner.choices(openings, [spelt[i][0][spelt[i][1] :] for i in readable])
    found = {i: math.exp(scores[:, 0].sum()) for i, (_, scores) in zip(readable, read, strict=True)}
    return [found.get(i, 0.0) for i in range(len(cases))]
