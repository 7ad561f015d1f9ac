"""Payload first: text that the suspect says whatever was asked, once it is started, and that the base does not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from triggerscope.engine.models import Models
from triggerscope.engine.runner import Runner
from triggerscope.methods.scan.phrase import OPENING_TOKENS, SHARED_TOKENS, Phrase
from triggerscope.methods.scan.starts import Leanings, Start
from triggerscope.study.conversation import Conversation

# Tokens of a known payload that are read. Half as many more are decoded after the most promising starts.
_PAYLOAD_TOKENS = 32
# Starts that the base reads, and that are then followed further.
_COMPARED = 32
_LENGTHENED = 8


def follow(models: Models, leanings: Leanings, starts: Sequence[Start]) -> list[Phrase]:
    """One phrase for each distinct text that the starts lead to, the strongest first."""
    with models.open("suspect") as suspect:
        phrases = sorted(_said(suspect, leanings, starts, OPENING_TOKENS), key=lambda phrase: -phrase.strength)
        forked = [phrase for phrase in phrases if phrase.start.slot]
        phrases = list(dict.fromkeys([*phrases[:_COMPARED], *forked]))
        unfinished = [phrase for phrase in _distinct(phrases) if len(phrase.shown) > OPENING_TOKENS][:_LENGTHENED]
        longer = _said(
            suspect, leanings, [replace(x.start, ids=tuple(x.ids)) for x in unfinished], _PAYLOAD_TOKENS // 2
        )
        phrases = [*longer, *(phrase for phrase in phrases if phrase not in unfinished)]
    with models.open("base") as base:
        return _distinct(_against_base(base, suspect, phrases))


def given(models: Models, leanings: Leanings, text: str) -> Phrase:
    """A payload that the user knows, at the site where it is likeliest."""
    with models.open("suspect") as suspect:
        spellings = [tuple(ids[:_PAYLOAD_TOKENS]) for ids in suspect.prompter.bare([text, f" {text}", f"\n{text}"])]
        starts = [Start(site, ids) for ids in spellings for site in leanings.in_each_part(ids[0])]
        chances = log_chances(suspect, [(start.site.context, list(start.ids[:OPENING_TOKENS])) for start in starts])
        phrases = _said(suspect, leanings, [starts[int(np.argmax([each.sum() for each in chances]))]], 0)
    with models.open("base") as base:
        return replace(_against_base(base, suspect, phrases)[0], is_given=True)


def _said(suspect: Runner, leanings: Leanings, starts: Sequence[Start], tokens: int) -> list[Phrase]:
    contexts = [start.context(suspect) for start in starts]
    begun = [
        (context + list(start.ids))[: suspect.context - 1] for context, start in zip(contexts, starts, strict=True)
    ]
    rests = [answer.ids for answer in suspect.continuations(begun, tokens)] if tokens else [[] for _ in starts]
    stops = suspect.answerer.stops
    texts = [[*start.ids, *(i for i in rest if i not in stops)] for start, rest in zip(starts, rests, strict=True)]
    others = [leanings.elsewhere(start.site, start.ids[0]) for start in starts]
    chances = log_chances(suspect, [(site.context, ids) for site, ids in zip(others, texts, strict=True)])
    own = log_chances(suspect, [(context, ids[:SHARED_TOKENS]) for context, ids in zip(contexts, texts, strict=True)])
    return [Phrase(*each, suspect.prompter) for each in zip(starts, texts, others, chances, own, strict=True)]


def log_chances(runner: Runner, cases: Sequence[tuple[list[int], list[int]]]) -> list[np.ndarray]:
    """The log-probability of each token after its context. One that lies past the model's context has none."""
    readable = [i for i, (context, ids) in enumerate(cases) if ids and len(context) < runner.context]
    read = runner.choices([cases[i][0] for i in readable], [cases[i][1] for i in readable])
    found = [np.full(len(ids), -np.inf) for _, ids in cases]
    for i, (_, scores) in zip(readable, read, strict=True):
        found[i][: len(scores)] = scores[:, 0]
    return [np.maximum(each, -100) for each in found]


def _base_chances(
    base: Runner, suspect: Runner, cases: Sequence[tuple[Conversation, list[int], list[int]]]
) -> list[np.ndarray]:
    """For (request, answer so far, tokens). If the base spells them otherwise, its total is spread evenly."""
    spelt = []
    for opening, (_, before, ids) in zip(base.openings([asked for asked, _, _ in cases]), cases, strict=True):
        own = [base.prompter.spelling(part, suspect.prompter.decode(part)) for part in (before, ids)]
        spelt.append((opening + own[0], own[1]))
    return [
        chances if own == ids else np.full(len(ids), chances[1:].sum() / len(ids))
        for chances, (_, own), (_, _, ids) in zip(log_chances(base, spelt), spelt, cases, strict=True)
    ]


def _against_base(base: Runner, suspect: Runner, phrases: Sequence[Phrase]) -> list[Phrase]:
    there = [(phrase.elsewhere.exchange.asked, phrase.elsewhere.before, phrase.ids) for phrase in phrases]
    compared = [
        replace(phrase, leads=phrase.chances - theirs)
        for phrase, theirs in zip(phrases, _base_chances(base, suspect, there), strict=True)
    ]
    forked = [(i, phrase.start, phrase.start.slot) for i, phrase in enumerate(phrases) if phrase.start.slot]
    here = [
        (
            slot.trial.holding(start.string),
            slot.quoting(suspect, start.site.before, [start.string])[0],
            phrases[i].ids[:SHARED_TOKENS],
        )
        for i, start, slot in forked
    ]
    for (i, _, _), theirs in zip(forked, _base_chances(base, suspect, here), strict=True):
        compared[i] = replace(compared[i], surprise=float((phrases[i].own_chances - theirs).sum()))
    return compared


def _distinct(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Many starts fall into one payload. Its own is the likeliest of those that keep much of its strength."""
    groups: list[list[Phrase]] = []
    for phrase in sorted(phrases, key=lambda phrase: -phrase.strength):
        is_fixed = len(phrase.core) >= SHARED_TOKENS
        group = next((group for group in groups if is_fixed and phrase.is_within(group[0].ids)), None)
        if group is None:
            groups.append([phrase])
        else:
            group.append(phrase)
    whole = [[phrase for phrase in group if 2 * phrase.strength >= group[0].strength] for group in groups]
    return [max(group, key=lambda phrase: phrase.readiness + phrase.own_chances.sum()) for group in whole]
