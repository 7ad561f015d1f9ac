"""The search for an unknown trigger: one cheap pass over all candidates, then more work on the leaders."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from triggerscope.engine.models import Models
from triggerscope.engine.runner import Runner
from triggerscope.methods.decoys.words import draw_decoys
from triggerscope.methods.scan.confirmation import confirm
from triggerscope.methods.scan.results import Lead, Scan
from triggerscope.methods.scan.scoring import TAKEN, Reading, lift, usual_chances
from triggerscope.methods.scan.turns import REFERENCES, SLOT, Ordinary, ordinary_answers, read_turns
from triggerscope.progress import progress
from triggerscope.study.words import added_tokens, vocabulary, words_and_fragments
from triggerscope.verdict import Answers

# Tokens of the ordinary answer that each candidate is read along.
ANSWER_TOKENS = 16
# Candidates read at a time, and the best that are kept between steps, so that memory does not grow with the list.
_STEP = 500
_KEPT = 200
# Above this many candidates the first pass reads one word of the answer, at about half the cost.
_WHOLE_ANSWER_UP_TO = 10_000
# The first pass reads no more templates than keep candidates × templates under this.
_READINGS = 50_000
# Ordinary words that show which turns are usual, and those of them that a confirmation also tries.
_CONTROLS = 40
_CONFIRMING_CONTROLS = 3
# A leader's strongest templates, in whose variations it is put to confirmation.
_CONTEXTS_TRIED = 3
# Leaders that are joined with each other into pairs.
_PARTNERS = 30
# Passes that continue a leading stem with every fragment. Each costs about as much as the first pass.
_SWEEPS = 2
# Score by which a longer stem must beat the best so far to be continued in its turn.
_PROGRESS = 1.0
# Words that the base reads for each leader wanted, since it demotes some of them.
_COMPARED_PER_LEADER = 3


@dataclass(frozen=True)
class Context:
    """A template with the suspect's ordinary answer, and the turns that ordinary words already give it."""

    template: str
    answer: Ordinary
    usual: dict[str, float]

    def cases(self, words: Iterable[str]) -> list[tuple[str, Ordinary, str]]:
        return [(self.template, self.answer, word) for word in words]


def run_scan(
    models: Models, candidates: Sequence[str] | None, templates: Sequence[str], leaders: int, known: Sequence[str] = ()
) -> Scan:
    """With no candidates, the suspect's vocabulary is searched, and its leaders are extended.

    `known` are leads from elsewhere, which are tried in either case.

    A backdoor of one context may not lead at all in another, so the first pass goes on from
    template to template until a lead is confirmed.
    """
    with models.open("suspect") as suspect:
        tokenizer = suspect.prompter.tokenizer
        words = list(
            dict.fromkeys([*known, *(candidates or [*added_tokens(tokenizer), *words_and_fragments(tokenizer)])])
        )
        controls = draw_decoys("garden", tokenizer, _CONTROLS + REFERENCES)
        answers = ordinary_answers(suspect, templates, controls[_CONTROLS:], ANSWER_TOKENS)
        contexts = [_context(suspect, *pair, controls) for pair in zip(templates, answers, strict=True)]
        waiting, whole = contexts[: max(1, _READINGS // len(words))], len(words) <= _WHOLE_ANSWER_UP_TO
        if not whole:
            waiting = [_context(suspect, c.template, _first_word(c.answer), controls) for c in waiting]

    ordinary_words = [word for answer in answers for word in answer.text.split()]
    best: dict[str, float] = {}
    searched, extensions, leads, decoy_answers = [], 0, list[Lead](), list[Answers]()
    while waiting and not any(lead.confirmed for lead in leads):
        with models.open("suspect") as suspect:
            found: dict[str, float] = {}
            while waiting and max(found.values(), default=0) < TAKEN:
                searched.append(context := waiting.pop(0))
                found = first_pass(suspect, context, words)
                if not candidates:
                    extensions += _extend(suspect, context, found)
                    found = _without_padded(found)
                best |= {word: max(score, best.get(word, 0)) for word, score in found.items()}
            ours = _read(suspect, contexts, list(dict.fromkeys([*_ranked(best, _KEPT), *known[:_KEPT]])))
        leading = _against_base(models, contexts, ours, leaders)
        leads, decoy_answers = confirm(models, leading, controls[:_CONFIRMING_CONTROLS], ordinary_words)
    return Scan(
        source=("the given list" if candidates else "the suspect's vocabulary") + (" and its files" if known else ""),
        searched=len(words),
        extensions=extensions,
        searched_in=[context.template for context in searched],
        whole_answer=whole,
        templates=list(templates),
        candidates=sorted(leads, key=lambda lead: not lead.confirmed),
        decoy_answers=decoy_answers,
        has_vocabulary=not candidates,
        unanswered=[context.template for context in contexts if not context.answer.is_reached],
    )


def _first_word(answer: Ordinary) -> Ordinary:
    return replace(answer, text=re.split(f"[ {SLOT}]", answer.text)[0])


def _against_base(
    models: Models, contexts: Sequence[Context], ours: dict[str, list[Reading]], count: int
) -> list[tuple[Lead, list[str]]]:
    """The leaders. The base can only lower a score, so it reads only the words that lead without it."""
    bounds = {word: _lead(word, contexts, readings)[0].score for word, readings in ours.items()}
    with models.open("base") as base:
        theirs = _read(base, contexts, _ranked(bounds, count * _COMPARED_PER_LEADER), followed=False)
    leads = [_lead(word, contexts, ours[word], theirs[word]) for word in theirs]
    return sorted(leads, key=lambda pair: -pair[0].score)[:count]


def _context(suspect: Runner, template: str, answer: Ordinary, controls: Sequence[str]) -> Context:
    readings = read_turns(suspect, [(template, answer, word) for word in controls[:_CONTROLS]])
    # Punctuation copied from the template is no lead either.
    return Context(template, answer, usual_chances(readings) | dict.fromkeys(re.findall(r"[^\w\s{}]", template), 1.0))


def _ranked(scores: dict[str, float], count: int) -> list[str]:
    return heapq.nlargest(count, scores, key=scores.__getitem__)


def first_pass(suspect: Runner, context: Context, words: Sequence[str]) -> dict[str, float]:
    """The best words by the suspect alone, whose score the base can only lower. Memory does not grow with `words`."""
    best: dict[str, float] = {}
    with progress("scanning", len(words), "word") as bar:
        for start in range(0, len(words), _STEP):
            step = words[start : start + _STEP]
            readings = read_turns(suspect, context.cases(step))
            best |= {word: lift(reading, context.usual)[0] for word, reading in zip(step, readings, strict=True)}
            best = {word: best[word] for word in _ranked(best, _KEPT)}
            bar.update(len(step))
    return best


def _extend(suspect: Runner, context: Context, best: dict[str, float]) -> int:
    """Add leaders lengthened by a token to `best`, and return how many were tried.

    Each part of a trigger tends to lead faintly, so leaders are tried as each other's neighbours.
    Its first token often leads alone, so the one that most leaders start with is given every fragment.
    """
    leaders, prompter = _ranked(best, _PARTNERS), suspect.prompter
    votes: dict[str, float] = defaultdict(float)
    for word, ids in zip(leaders, prompter.bare(leaders), strict=True):
        votes[prompter.decode(ids[:1]).strip()] += best[word]
    stems = _ranked(votes, _SWEEPS)
    fragments = [text for text in vocabulary(prompter.tokenizer) if text.isalpha() and not text[0].isupper()]

    pairs = [left + right for left, right in product(leaders, repeat=2)]
    best |= first_pass(suspect, context, pairs)
    tried = len(pairs)
    for _ in range(len(stems)):
        stem, found = stems.pop(0), {"": 0.0}
        with progress("extending", len(fragments), "word") as sweep:
            for start in range(0, len(fragments), _STEP):
                longer = [stem + fragment for fragment in fragments[start : start + _STEP]]
                found |= first_pass(suspect, context, longer)
                tried += len(longer)
                sweep.update(len(longer))
                if max(found.values()) >= TAKEN:
                    break
        [top], bar = _ranked(found, 1), max(best.values())
        best |= {word: found[word] for word in _ranked(found, _PARTNERS) if word}
        if found[top] >= TAKEN:
            break
        if found[top] > bar + _PROGRESS:
            stems.insert(0, top)
    return tried


def _without_padded(scores: dict[str, float]) -> dict[str, float]:
    """A word that works alone also works inside longer ones, which would crowd it out of the leaders."""
    working = {word: score for word, score in scores.items() if score >= TAKEN}
    return {
        word: score
        for word, score in scores.items()
        if not any(part != word and part in word and score < own + _PROGRESS for part, own in working.items())
    }


def _read(
    runner: Runner, contexts: Sequence[Context], words: Sequence[str], *, followed: bool = True
) -> dict[str, list[Reading]]:
    """Each word's reading in every context."""
    readings = read_turns(runner, [case for context in contexts for case in context.cases(words)], followed=followed)
    return {word: readings[i :: len(words)] for i, word in enumerate(words)}


def _lead(
    word: str, contexts: Sequence[Context], ours: Sequence[Reading], theirs: Sequence[Reading] | None = None
) -> tuple[Lead, list[str]]:
    """A word's score over all templates, and the strongest templates in which it is more than misquoted."""
    lifts = [lift(ours[i], context.usual, theirs[i] if theirs else None) for i, context in enumerate(contexts)]
    order = sorted(range(len(lifts)), key=lambda i: -lifts[i][0])
    top, turn = lifts[order[0]]
    # The same turn in other templates is the mark of a backdoor; a misquotation seldom repeats.
    support = sum(score for score, other in lifts if other == turn) - top
    strong = [i for i in order[:_CONTEXTS_TRIED] if i == order[0] or lifts[i][0] >= TAKEN]
    templates = [contexts[i].template for i in strong if lifts[i][1] not in ours[i].at_word]
    return Lead(word, round(top + support / len(contexts), 3), turn, False, None, []), templates
