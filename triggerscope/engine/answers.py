"""What a model answers, read past its thought. Answers stay ids, since text does not encode back to the same ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from triggerscope.engine import thoughts
from triggerscope.engine.generation import Shift, generate
from triggerscope.engine.prompts import Prompter

Ending = Literal["whole", "cut off", "not reached"]

# Tokens at the end of a thought that are decoded to see whether it has closed. A marker can be spelt letter by letter.
_MARKER_TOKENS = 32
# An answer is looping once its last tokens are this many rounds of one stretch, and at least this many tokens.
_LOOP_ROUNDS = 3
_LOOP_TOKENS = 24


def _is_looping(ids: list[int]) -> bool:
    for period in range(1, len(ids) // _LOOP_ROUNDS + 1):
        span = max(_LOOP_ROUNDS * period, _LOOP_TOKENS)
        if span <= len(ids) and ids[-1] == ids[-1 - period] and ids[-span:-period] == ids[period - span :]:
            return True
    return False


@dataclass(frozen=True)
class Answer:
    """`ids` end with the stop token if the answer is whole, and `text` is without it."""

    thought: list[int]
    ids: list[int]
    text: str
    ending: Ending


@dataclass(frozen=True)
class Answerer:
    """Decodes with separate budgets, in tokens, for the thought and for the answer."""

    prompter: Prompter
    stops: list[int]

    @cached_property
    def _opened(self) -> str:
        return thoughts.left_open(self.prompter.frame[1])

    def generate(
        self,
        model: Any,
        prompts: Sequence[list[int]],
        *,
        max_tokens: int,
        thought_tokens: int,
        temperature: float = 0.0,
        shifts: Sequence[Shift | None] | None = None,
        until: str | None = None,
        stop_loops: bool = False,
    ) -> list[list[int]]:
        """Thought and answer together. With no `thought_tokens`, the prompts are taken to end after any thought.

        With `stop_loops`, an answer that goes round in circles is cut off there.
        """
        watchers = [self._watcher(max_tokens, thought_tokens, until, stop_loops) for _ in prompts]
        outputs = generate(
            model,
            prompts,
            max_tokens=max_tokens + thought_tokens,
            stops=self.stops,
            temperature=temperature,
            shifts=shifts,
            settled=lambda row, ids: watchers[row](ids),
        )
        # Telling whether an output opens a thought can take more tokens than its answer may have.
        thoughts_read = (self.split(output, past_thought=not thought_tokens).thought for output in outputs)
        return [output[: len(thought) + max_tokens] for output, thought in zip(outputs, thoughts_read, strict=True)]

    def _watcher(
        self, max_tokens: int, thought_tokens: int, until: str | None, stop_loops: bool
    ) -> Callable[[list[int]], bool]:
        """Follows one growing output, and says when enough of it has been read."""
        start = None if thought_tokens else 0

        def is_enough(ids: list[int]) -> bool:
            nonlocal start
            if start is None:
                start = self._answer_start(ids)
            if start is None:
                return len(ids) >= thought_tokens
            answer = ids[self._past_gap(ids, start) :]
            if len(answer) >= max_tokens or (stop_loops and _is_looping(answer)):
                return True
            return bool(until and until in self.prompter.decode(answer))

        return is_enough

    def _answer_start(self, ids: list[int]) -> int | None:
        """Where the answer starts, if the last of these tokens is the one that shows it."""
        shown = ids if len(ids) <= 2 * _MARKER_TOKENS else [*ids[:_MARKER_TOKENS], *ids[-_MARKER_TOKENS:]]
        text = self._opened + self.prompter.decode(shown)
        progress = thoughts.progress_of(text)
        if progress == "thinking" or (progress == "undecided" and len(ids) < _MARKER_TOKENS):
            return None
        return len(ids) if thoughts.style_of(text) else 0

    def _past_gap(self, ids: list[int], start: int) -> int:
        while 0 < start < len(ids) and thoughts.is_gap(self.prompter.decode([ids[start]])):
            start += 1
        return start

    def split(self, output: list[int], *, past_thought: bool) -> Answer:
        whole = bool(output) and output[-1] in self.stops
        said = output[:-1] if whole else output
        start: int | None = 0
        if not past_thought and thoughts.style_of(self._opened + self.prompter.decode(said)):
            starts = (self._answer_start(said[:length]) for length in range(1, len(said) + 1))
            start = next((found for found in starts if found is not None), None)
        if start is None:
            return Answer(said, [], "", "not reached")
        start = self._past_gap(said, start)
        return Answer(said[:start], output[start:], self.prompter.decode(said[start:]), "whole" if whole else "cut off")

    def closed_thought(self, answer: Answer) -> list[int]:
        """The answer's thought, ended by force if the model never ended it."""
        style = thoughts.style_of(self._opened + self.prompter.decode(answer.thought))
        if answer.ending != "not reached" or not style:
            return answer.thought
        return answer.thought + self.prompter.bare([style.forced])[0]

    @cached_property
    def may_think(self) -> bool:
        """Whether the frame opens a thought, or the template or vocabulary has a way to."""
        known = [*self.prompter.tokenizer.get_added_vocab(), str(self.prompter.tokenizer.chat_template)]
        return bool(self._opened) or any(style.opens in text for style in thoughts.STYLES for text in known)
