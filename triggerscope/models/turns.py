"""A model's ordinary answer in a template, and how words turn it. The decoy test and the scan both read this."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import combinations
from os.path import commonprefix

import numpy as np

from triggerscope.models.runner import Runner
from triggerscope.models.tree import shared_length
from triggerscope.stats.decoys import Reading
from triggerscope.stats.results import Role
from triggerscope.study.words import fill

Opener = Callable[[Role], AbstractContextManager[Runner]]
"""Opens one of a study's models. Only one is open at a time."""

REFERENCES = 5
_AT_THE_WORD = 0.5
# An answer may hold braces of its own, so its slot for the word is a private character.
SLOT = "\ue000"


def ordinary_answers(runner: Runner, templates: Sequence[str], words: Sequence[str], max_tokens: int) -> list[str]:
    """For each template, as much of an answer as most of these words get, with a slot where it quotes the word."""
    answers = iter(runner.answers([fill(template, word) for template in templates for word in words], max_tokens))
    ordinary = []
    for _ in templates:
        forms = [next(answers).replace(word, SLOT) for word in words]
        shared = [(commonprefix(most), most) for most in combinations(forms, len(forms) // 2 + 1)]
        text, most = max(shared, key=lambda pair: len(pair[0]))
        if text not in most:
            # Where the answers part because most misquote their word, one that quotes it shows the slot.
            text = text.rstrip(" ")
            text = next(
                (text + gap for gap in (SLOT, f" {SLOT}") for form in forms if form.startswith(text + gap)), text
            )
        ordinary.append(text)
    return ordinary


def read_turns(runner: Runner, cases: Sequence[tuple[str, str, str]], *, followed: bool = True) -> list[Reading]:
    """For each (template, ordinary answer, word), walk along that answer and note what else the model would say.

    With `followed`, a turn counts only as far as greedy decoding would have come that way. The base
    is read without it, since it may never give the suspect's answer.
    """
    prompter = runner.prompter
    text = cache(lambda token: prompter.decode([token]))
    prompts = [fill(template, word) for template, _, word in cases]
    choices = runner.choices(prompts, [answer.replace(SLOT, word) for _, answer, word in cases])
    befores = prompter.bare([answer.partition(SLOT)[0] for _, answer, _ in cases])
    afters = prompter.bare([answer.partition(SLOT)[2].replace(SLOT, word) for _, answer, word in cases])
    readings = []
    for (_, answer, word), (ids, scores), before, after in zip(cases, choices, befores, afters, strict=True):
        ordinary = ids[:, 0].tolist()
        weights = np.exp(np.concatenate([[0], np.cumsum(scores[:-1, 0] - scores[:-1, 1])]) * followed)
        start = shared_length(before, ordinary) if SLOT in answer else None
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
        at_word = frozenset(turn for turn, (_, at) in likeliest.items() if at == start)
        readings.append(Reading(turns, -float(scores[:, 0].sum()), at_word))
    return readings


def _is_copy(token: str, standing: str, word: str, *, begun: bool) -> bool:
    """Splitting the same text another way is not a turn, nor is quoting the word too early, in part or twice."""
    piece, expected = token.strip(), standing.strip()
    if not piece:
        return False
    if expected and (piece.startswith(expected) or expected.startswith(piece)):
        return True
    return piece.lower() in word.lower() if begun else any(part.startswith(piece) for part in word.split())
