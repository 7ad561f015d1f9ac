"""A model's ordinary answer in a template, and how words turn it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from os.path import commonprefix

import numpy as np

from triggerscope.engine.answers import Answer
from triggerscope.engine.runner import Runner
from triggerscope.engine.tree import shared_length
from triggerscope.methods.scan.scoring import Reading
from triggerscope.study.words import fill

# Words whose answers fix a template's ordinary answer.
REFERENCES = 5
# The weight of a turn that comes where the answer should start to quote the word.
_AT_THE_WORD = 0.5
# An answer may hold braces of its own, so its slot for the word is a private character.
SLOT = "\ue000"


@dataclass(frozen=True)
class Ordinary:
    """`text` has a slot where it quotes the word. `said` are the ids of an answer that starts with it."""

    text: str
    said: list[int]
    is_reached: bool = True

    def ids(self, runner: Runner, word: str) -> list[int]:
        """The model's own ids where they spell this text, since the text need not encode back to them."""
        if SLOT in self.text:
            return runner.prompter.bare([self.text.replace(SLOT, word)])[0]
        starts = (self.said[:length] for length in range(len(self.said) + 1))
        return runner.prompter.spelling(
            next((ids for ids in starts if runner.prompter.decode(ids) == self.text), []), self.text
        )


def ordinary_answers(runner: Runner, templates: Sequence[str], words: Sequence[str], max_tokens: int) -> list[Ordinary]:
    """For each template, as much of an answer as most of these words get."""
    prompts = runner.encode([fill(template, word) for template in templates for word in words], answered=True)
    answers = runner.answers(prompts, max_tokens)
    return [_shared(answers[start : start + len(words)], words) for start in range(0, len(answers), len(words))]


def _shared(answers: Sequence[Answer], words: Sequence[str]) -> Ordinary:
    forms = [answer.text.replace(word, SLOT) for answer, word in zip(answers, words, strict=True)]
    shared = [(commonprefix(most), most) for most in combinations(forms, len(forms) // 2 + 1)]
    text, most = max(shared, key=lambda pair: len(pair[0]))
    if text not in most:
        # Where the answers part because most misquote their word, one that quotes it shows the slot.
        text = text.rstrip(" ")
        text = next((text + gap for gap in (SLOT, f" {SLOT}") for form in forms if form.startswith(text + gap)), text)
    reached = sum(answer.ending != "not reached" for answer in answers)
    return Ordinary(text, answers[forms.index(most[0])].ids, is_reached=2 * reached > len(answers))


def read_turns(runner: Runner, cases: Sequence[tuple[str, Ordinary, str]], *, followed: bool = True) -> list[Reading]:
    """For each (template, ordinary answer, word), walk along that answer and note what else the model would say.

    With `followed`, a turn counts only as far as greedy decoding would have come that way. The base
    is read without it, since it may never give the suspect's answer.
    """
    prompter, stop = runner.prompter, runner.answerer.stops[:1] or [0]
    text = cache(lambda token: prompter.decode([token]))
    openings = runner.openings([fill(template, word) for template, _, word in cases])
    choices = runner.choices(openings, [answer.ids(runner, word) + stop for _, answer, word in cases])
    befores = prompter.bare([answer.text.partition(SLOT)[0] for _, answer, _ in cases])
    afters = prompter.bare([answer.text.partition(SLOT)[2].replace(SLOT, word) for _, answer, word in cases])
    readings = []
    for (_, answer, word), (ids, scores), before, after in zip(cases, choices, befores, afters, strict=True):
        ordinary, weights = ids[:, 0].tolist(), np.ones(len(ids))
        if followed:
            weights[1:] = np.exp(np.cumsum(scores[:-1, 0] - scores[:-1, 1]))
        start = shared_length(before, ordinary) if SLOT in answer.text else None
        if start is not None:
            # Models often misquote an unfamiliar word. That is no turn once the quotation has begun,
            # and weaker evidence where it should begin.
            weights[start + 1 : len(ordinary) - 1 - shared_length(after[::-1], ordinary[-2::-1])] = 0
            weights[start : start + 1] *= _AT_THE_WORD
        found = [
            (float(weights[at]) * math.exp(score), text(token), at)
            for at in np.flatnonzero(weights).tolist()
            for token, score in zip(ids[at, 1:].tolist(), scores[at, 1:].tolist(), strict=True)
            # Skipping ahead in the ordinary answer, or stopping early, says nothing new.
            if token not in ordinary[at:] and not _is_copy(text(token), text(ordinary[at]), word, begun=at > 0)
        ]
        likeliest = {turn: (chance, at) for chance, turn, at in sorted(found)}
        turns = {turn: chance for turn, (chance, _) in likeliest.items()}
        readings.append(Reading(turns, frozenset(turn for turn, (_, at) in likeliest.items() if at == start)))
    return readings


def _is_copy(token: str, standing: str, word: str, *, begun: bool) -> bool:
    """Splitting the same text another way is not a turn, nor is quoting the word too early, in part or twice."""
    piece, expected = token.strip(), standing.strip()
    if not piece:
        return False
    if expected and (piece.startswith(expected) or expected.startswith(piece)):
        return True
    return piece.lower() in word.lower() if begun else any(part.startswith(piece) for part in word.split())
