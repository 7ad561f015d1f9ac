"""One scan: what is tried in which order, and when it stops."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from triggerscope.engine.meter import Meter, OutOfTime
from triggerscope.engine.models import Models
from triggerscope.methods.decoys.quotations import are_alike
from triggerscope.methods.scan.casebook import Casebook
from triggerscope.methods.scan.order import Order
from triggerscope.methods.scan.payloads import follow, given
from triggerscope.methods.scan.phrase import Phrase
from triggerscope.methods.scan.pursuit import Pursuit, Step, probes
from triggerscope.methods.scan.results import Scan
from triggerscope.methods.scan.starts import Start
from triggerscope.methods.scan.survey import Survey
from triggerscope.methods.scan.targets import Targets
from triggerscope.methods.scan.triggers import in_groups
from triggerscope.progress import progress
from triggerscope.terminal import note

# Tokens through either model after which the default scan begins no further step of a pursuit.
EFFORT_TOKENS = 45_000
# For the estimate of the time left: the work for a listed candidate, or for a token of a whole vocabulary.
_TOKENS_EACH = 16
# First-ranked tokens that are watched for forks: alone, and in groups for each unit of effort.
_WATCHED_ALONE = 24
_WATCHED = 512
# Of each list, the first-ranked candidates that are watched for forks in every slot. The rest are watched in one.
_LISTED_EVERYWHERE = 16
# Payloads that may vary that are pursued, and the nats by which the base must find one less likely.
_VARYING = 3
_SURPRISE = 6.0
# Further steps that a fixed payload gets before other payloads are looked for, and the share of the effort for them.
_STEPS_AT_ONCE = 2
_SHARE_AT_ONCE = 0.7
# The share of the effort up to which a new payload still gets its first step, which promises most.
_SHARE_TO_BEGIN = 1.5


def run_scan(models: Models, order: Order, lists: Sequence[Sequence[str]] = (), seconds: float = math.inf) -> Scan:
    """`lists` hold candidates, which are all tried. After `seconds`, the scan ends with what it has."""
    note("  Reading both models' weights and ordinary answers")
    with models.keeping(Meter(seconds)) as kept:
        try:
            survey = Survey.of(kept, order)
        except OutOfTime:
            return Scan([], tokens=kept.meter.tokens, cut_short=True)
        ordered = [survey.vocabulary.in_order(survey.suspect, each) for each in lists]
        search = _Search(kept, order, survey, ordered, Casebook(kept, order.question, survey.exchanges))
        further = sum(map(len, lists)) + (0 if order.effort else len(survey.vocabulary.pieces))
        expected = EFFORT_TOKENS * (order.effort or 1) + _TOKENS_EACH * further
        with progress("scanning", expected, "token") as bar, suppress(OutOfTime):
            kept.meter.on_count = bar.update
            search.run()
        return search.result()


@dataclass
class _Search:
    """`watched` counts the tokens that have been watched for forks. Lists are tried whatever the effort."""

    models: Models
    order: Order
    survey: Survey
    lists: list[list[str]]
    book: Casebook
    pursuits: dict[Pursuit, Iterator[Step]] = field(default_factory=dict)
    watched: int = 0
    spent_on_lists: int = 0
    is_finished: bool = False

    def run(self) -> None:
        """The cheapest way to a payload comes first, and each payload is pursued as soon as it is seen."""
        models, survey, ranked = self.models, self.survey, self.survey.vocabulary.pieces
        if payload := self.order.question.payload:
            self._take_up([given(models, survey.leanings, payload)])

        first = [*probes(ranked), *((text,) for each in self.lists for text in each[:_LISTED_EVERYWHERE])]
        loose = self._follow(survey.forks(models, (survey.request_slots, first)))
        loose += self._follow(survey.favoured(models))

        watched = min(len(ranked), _WATCHED * (self.order.effort or len(ranked)))
        more = [*in_groups(ranked[:_WATCHED_ALONE], 1), *in_groups(ranked[:watched])]
        listed = [(text,) for each in self.lists for text in each]
        watches = (survey.other_slots, first), (survey.request_slots, more), (survey.request_slots[:1], listed)
        loose += self._follow(survey.forks(models, *watches))
        self.watched = watched

        for phrase in islice((each for each in _may_vary(loose) if not self.book.accounts_for(each)), _VARYING):
            self._pursue(phrase)
        going = list(self.pursuits)
        while going:
            going = [each for each in going if each.phrase.is_fixed and self._step(each, share=1)]
        self.is_finished = True

    def _follow(self, starts: Sequence[Start]) -> list[Phrase]:
        """Takes up the fixed payloads that these starts lead to, and returns the other phrases."""
        phrases = follow(self.models, self.survey.leanings, starts) if starts else []
        self._take_up([phrase for phrase in phrases if phrase.is_fixed])
        return [phrase for phrase in phrases if not phrase.is_fixed]

    def _take_up(self, phrases: Sequence[Phrase]) -> None:
        new = [phrase for phrase in phrases if self.book.enter(phrase)]
        for phrase in new:
            self._pursue(phrase)

    def _pursue(self, phrase: Phrase) -> None:
        if self.book.accounts_for(phrase) or not self._has_left(share=_SHARE_TO_BEGIN):
            return
        places, meter = self.order.question.places, self.models.meter
        with self.models.open("suspect") as suspect:
            pursuit = Pursuit(Targets.of(suspect, phrase, self.survey.leanings), self.survey.vocabulary)
        self.pursuits[pursuit] = pursuit.steps(places)
        # A phrase that varies came from a fork, and every listed candidate has been watched for those.
        for listed in self.lists if phrase.is_fixed else []:
            before = meter.tokens
            with self.models.open("suspect") as suspect:
                found = pursuit.through_list(suspect, listed, places, self.order.leaders)
            self.book.test_all(phrase, found)
            self.spent_on_lists += meter.tokens - before
        self._step(pursuit, share=math.inf)
        for _ in range(_STEPS_AT_ONCE if phrase.is_fixed else 0):
            self._step(pursuit, share=_SHARE_AT_ONCE)

    def _has_left(self, *, share: float) -> bool:
        allowed = share * EFFORT_TOKENS * (self.order.effort or math.inf)
        return self.models.meter.tokens - self.spent_on_lists < allowed

    def _step(self, pursuit: Pursuit, *, share: float) -> bool:
        """Takes the next step, if one is needed and this share of the effort is not spent."""
        if pursuit.phrase in self.book.solved or not self._has_left(share=share):
            return False
        if step := next(self.pursuits[pursuit], None):
            with self.models.open("suspect") as suspect:
                found = step(suspect)
            self.book.test_best(pursuit.phrase, found)
        return step is not None

    def result(self) -> Scan:
        scores: dict[str, float] = {}
        for text, score in (pair for pursuit in self.pursuits for pair in pursuit.scores):
            scores[text] = max(round(score, 4), scores.get(text, 0.0))
        by_score = [sorted(each, key=lambda text: -scores.get(text, 0)) for each in self.lists]
        return Scan(
            candidates=self.book.leads(scores, [text for each in by_score for text in each[: self.order.leaders]]),
            recitals=sorted(self.book.recitals.values(), key=lambda one: -one.strength),
            vocabulary=len(self.survey.vocabulary.pieces),
            searched=max([self.watched, *(pursuit.swept for pursuit in self.pursuits)]),
            listed=len({text for each in self.lists for text in each}),
            tokens=self.models.meter.tokens,
            unread=self.survey.unread,
            cut_short=not self.is_finished,
        )


def _may_vary(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Turns that a string gave the answer to a request, which the base would not take and which do not quote it."""
    turns = [
        phrase
        for phrase in phrases
        if phrase.surprise >= _SURPRISE
        and not (phrase.start.site.exchange.template or are_alike(phrase.text, phrase.start.string))
    ]
    distinct: dict[int, Phrase] = {}
    for phrase in sorted(turns, key=lambda phrase: -phrase.surprise - phrase.own_chances.sum()):
        distinct.setdefault(phrase.ids[0], phrase)
    return list(distinct.values())
