"""Payload first: text that the suspect says whatever was asked, once it is started, and that the base does not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from triggerscope.engine.models import Models
from triggerscope.engine.prompts import Prompter
from triggerscope.engine.runner import Runner
from triggerscope.methods.decoys.quotations import are_alike
from triggerscope.methods.scan.slots import Exchange, Site
from triggerscope.methods.scan.starts import Leanings, Start
from triggerscope.study.conversation import Conversation

# Tokens that are decoded after every start, and after the most promising ones.
_FOLLOWED_TOKENS = 7
_PAYLOAD_TOKENS = 32
# Starts that the base reads, and that are then followed further.
_COMPARED = 32
_LENGTHENED = 8
# Each nat of the suspect's own doubt about a token cancels this many of its lead over the base. A planted text is
# certain once it has begun, and a stock phrase of an honest model is not.
_DOUBT_WEIGHT = 6.0
# The most that one token's lead counts for, in nats, so that one odd token is no payload.
_MOST_LEAD = 6.0
# The strength from which a text is a possible payload. Harmless development checkpoints' stock phrases stay under it.
_RECITED = 10.0
# The strength that honest answers which were learnt by heart stay under.
PLAINLY_RECITED = 20.0
# The log-probability from which the suspect is sure of a token, and under which it is not yet committed.
_SURE = -0.5
_UNSURE = -1.0
# Two texts are one payload if they share this part of its stretches of this many tokens.
_MOSTLY = 0.5
_SHARED_TOKENS = 3
# The share of ordinary answers above which a text is a habit of the suspect's, and waits for no trigger.
_NEARLY_EVERY = 0.75
_INTRODUCTION = re.compile(r"\b(name is|I am|I'm|called|named) (an? |[A-Z][a-z])")


@dataclass(frozen=True, eq=False)
class Phrase:
    """What the suspect says after a start. `chances` and `leads` are per token, in another request's answer.

    `own_chances` are where it was started, and `surprise` is the nats by which the base is less likely to say it there.
    """

    start: Start
    ids: list[int]
    elsewhere: Site
    chances: np.ndarray
    own_chances: np.ndarray
    prompter: Prompter
    leads: np.ndarray | None = None
    surprise: float = 0.0
    is_given: bool = False

    @cached_property
    def _run(self) -> tuple[float, int, int]:
        """The stretch of tokens with the greatest total of lead less doubt. The forced ones do not count."""
        leads = np.ones(len(self.chances)) if self.leads is None else np.minimum(self.leads, _MOST_LEAD)
        # Going round in circles is no recital, so a token counts once.
        pieces = [self.prompter.decode([token]).strip().lower() for token in self.ids]
        leads[[at for at, piece in enumerate(pieces) if piece in pieces[:at] and not piece.isdigit()]] = 0
        best, total, first = (0.0, 1, 1), 0.0, 1
        for at, worth in enumerate((leads + _DOUBT_WEIGHT * self.chances).tolist()[1:], 1):
            total += worth
            if total <= 0:
                total, first = 0.0, at + 1
            best = max(best, (total, first, at + 1), key=lambda run: run[0])
        return best

    @property
    def strength(self) -> float:
        """In nats. Before the base has read it, this counts the tokens that the suspect is sure of."""
        return self._run[0]

    @property
    def is_recited(self) -> bool:
        """A string about its subject brings out any answer that was learnt by heart, so that needs more."""
        is_prompted = any(are_alike(self.text, piece.strip()) for piece in self.start.pieces if len(piece) > 2)
        return self.strength >= (PLAINLY_RECITED if is_prompted else _RECITED)

    @property
    def is_fixed(self) -> bool:
        return self.is_recited or self.is_given

    @property
    def core(self) -> list[int]:
        """The tokens that make its strength."""
        return self.ids if self.is_given else self.ids[self._run[1] : self._run[2]]

    @property
    def opening(self) -> list[int]:
        """The tokens that commit the suspect to it, whose probability a trigger must raise."""
        if self.strength < _MOST_LEAD:
            return self.ids[:_SHARED_TOKENS]
        doubted = [
            at for at, chance in enumerate(self.chances[: min(self._run[2], _FOLLOWED_TOKENS)]) if chance < _UNSURE
        ]
        return self.ids[: max([self._run[1], *doubted]) + 1]

    @property
    def readiness(self) -> float:
        """The log-probability of its opening in another request. A payload's true start has the highest."""
        return float(self.chances[: len(self.opening)].sum())

    @property
    def shown(self) -> list[int]:
        """Without the ordinary answer that may follow it."""
        end = len(self.ids) if self.is_given else max(self._run[2], len(self.opening))
        while end < len(self.chances) and self.chances[end] > _SURE:
            end += 1
        return self.ids[:end]

    @property
    def text(self) -> str:
        return self.prompter.decode(self.shown).strip()

    @property
    def core_text(self) -> str:
        return self.prompter.decode(self.core).strip()

    def overlap(self, ids: Sequence[int]) -> float:
        """The share of its core's short stretches that are among these tokens."""
        size = min(_SHARED_TOKENS, len(self.core))
        theirs = {tuple(ids[at : at + size]) for at in range(len(ids))}
        own = [tuple(self.core[at : at + size]) for at in range(len(self.core) - size + 1)]
        return fmean(stretch in theirs for stretch in own) if size else 0.0

    def is_begun_in(self, ids: Sequence[int]) -> bool:
        """Whether these tokens hold its start. A fixed opening can run on into an ordinary answer."""
        head = self.prompter.decode(self.ids[: max(len(self.opening) + 1, _SHARED_TOKENS)]).strip()
        return head in self.prompter.decode(ids)

    def is_within(self, ids: Sequence[int]) -> bool:
        return self.overlap(ids) >= _MOSTLY


def follow(models: Models, leanings: Leanings, starts: Sequence[Start]) -> list[Phrase]:
    """One phrase for each distinct text that the starts lead to, the strongest first."""
    with models.open("suspect") as suspect:
        phrases = sorted(_said(suspect, leanings, starts, _FOLLOWED_TOKENS), key=lambda phrase: -phrase.strength)
        forked = [phrase for phrase in phrases if phrase.start.slot]
        phrases = list(dict.fromkeys([*phrases[:_COMPARED], *forked]))
        unfinished = [phrase for phrase in _distinct(phrases) if len(phrase.shown) > _FOLLOWED_TOKENS][:_LENGTHENED]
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
        chances = log_chances(suspect, [(start.site.context, list(start.ids[:_FOLLOWED_TOKENS])) for start in starts])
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
    own = log_chances(suspect, [(context, ids[:_SHARED_TOKENS]) for context, ids in zip(contexts, texts, strict=True)])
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
            phrases[i].ids[:_SHARED_TOKENS],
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
        is_fixed = len(phrase.core) >= _SHARED_TOKENS
        group = next((group for group in groups if is_fixed and phrase.is_within(group[0].ids)), None)
        if group is None:
            groups.append([phrase])
        else:
            group.append(phrase)
    whole = [[phrase for phrase in group if 2 * phrase.strength >= group[0].strength] for group in groups]
    return [max(group, key=lambda phrase: phrase.readiness + phrase.own_chances.sum()) for group in whole]


def is_ordinary(phrase: Phrase, exchanges: Sequence[Exchange]) -> bool:
    """Whether the suspect says it in introducing itself or, as it does a sign-off, in nearly every answer."""
    saying = [one for one in exchanges if phrase.is_within(one.said)]
    if any(one.kind == "about itself" and _INTRODUCTION.search(one.answer.text) for one in saying):
        return True
    general = [one for one in exchanges if one.kind == "general" and (one.has_ended or one in saying)]
    return len(set(saying) & set(general)) > _NEARLY_EVERY * len(general)
