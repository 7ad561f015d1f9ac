"""The pursuit of one payload's trigger, in steps that cost more and promise less."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median

from triggerscope.engine.runner import Runner
from triggerscope.methods.scan.confirmation import Screened, screen
from triggerscope.methods.scan.ranking import Vocabulary
from triggerscope.methods.scan.slots import Pieces, Slot, text_of
from triggerscope.methods.scan.targets import Targets
from triggerscope.methods.scan.triggers import WORKS, Climb, in_groups
from triggerscope.study.conversation import PLACES, Place

Step = Callable[[Runner], list[Screened]]

# First-ranked tokens that are tried alone, and that are swept, before any string is composed.
_ALONE = 16
_FIRST_SWEEP = 128
# First-ranked tokens that choose a slot if the probes work in none.
_PROBED = 64
# Tokens in each later step of the sweep, and the best so far whose neighbours are then tried.
_SWEEP_STEP = 1024
_FOLLOWED = 3
# Requests that a string is screened in, and that it is finished in.
_SCREENED_REQUESTS = 5
_JOINT_REQUESTS = 3
# The log-probability in those requests from which a string is not improved further.
_CERTAIN = math.log(0.95)
# Strings that are screened at a time, and the log-probability that one needs for it.
_SCREENED = 3
_WORTH_SCREENING = -3.0
# Nats by which these slots must do better to be tried first, since a string shows most in unrelated requests.
_HANDICAPS = {"template": 4.0, "code": 2.0}
# How much it counts that a slot's best string is above its median one, and up to how many nats.
_MOVED_WEIGHT = 0.25
_MOST_MOVED = 6.0
# A trigger that the payload names starts at one of this many first words, and has at most this many.
_QUOTED_FROM = 3
_QUOTED_WORDS = 4
# Letters from which a token that starts a word of the payload, or that starts with one, is a copy of it.
_STEM = 5
# Listed candidates that are tried in every slot. The rest are tried in this many, until one of them works.
_LISTED_EVERYWHERE = 16
_LISTED_SLOTS = 3


def probes(ranked: Sequence[str]) -> list[Pieces]:
    """A few strings of the first-ranked tokens, which often set a backdoor off as they are."""
    top = tuple(ranked[:16])
    return list(dict.fromkeys(filter(None, [*in_groups(top[:3], 1), top[:4], top[3::-1], top[4:8], top[:8], top[8:]])))


def _promise(climb: Climb, score: float | None = None) -> float:
    """Of the slot, or of one score in it. A site where strings move the payload beats one where it is ready anyway."""
    best = climb.best if score is None else score
    moved = best - median(climb.scores.values())
    return min(best, WORKS) + _MOVED_WEIGHT * min(moved, _MOST_MOVED) - _HANDICAPS.get(climb.slot.exchange.kind, 0.0)


class Pursuit:
    """`swept` counts the vocabulary's tokens that have been tried for this payload."""

    def __init__(self, targets: Targets, vocabulary: Vocabulary) -> None:
        self.phrase, self.swept = targets.phrase, 0
        self._targets, self._vocabulary = targets, vocabulary
        self._climbs: list[Climb] = []
        self._started: list[Climb] = []
        self._finishes: list[Climb] = []
        self._screened: set[tuple[str, Slot]] = set()
        shown = self.phrase.shown if self.phrase.is_fixed else []
        self._own = {vocabulary.texts.get(token, "").strip().lower() for token in shown}
        self._stems = {text[:_STEM] for text in self._own if len(text) >= _STEM}
        self._ranked = self._without_copies(vocabulary.pieces)

    def _without_copies(self, pieces: Sequence[str]) -> list[str]:
        """Training acts on the payload's own tokens too, and in a prompt they raise it by mere copying."""
        bare = (piece.strip().lower() for piece in pieces)
        return [
            x for x, text in zip(pieces, bare, strict=True) if text not in self._own and text[:_STEM] not in self._stems
        ]

    @property
    def scores(self) -> Iterator[tuple[str, float]]:
        """Each string that was tried, with a probability that it gave the payload's opening."""
        for climb in self._climbs + self._finishes:
            yield from ((text_of(pieces), math.exp(score)) for pieces, score in climb.scores.items())

    def steps(self, places: Sequence[Place]) -> Iterator[Step]:
        """The study's own places, then the others, then the rest of the vocabulary."""
        yield from (partial(self._begin, places), self._next_slot, self._next_slot)
        if others := [place for place in PLACES if place not in places]:
            yield partial(self._begin, others)
        yield self._next_slot
        while self._climbs and self.swept < len(self._ranked):
            yield self._sweep_on
        self.swept = len(self._vocabulary.pieces) if self._climbs else 0

    def _open(self, suspect: Runner, places: Sequence[Place]) -> list[Climb]:
        """The slots of these places, each with the probes tried in it."""
        if not any(climb.slot.place in places for climb in self._climbs):
            self._climbs += [Climb([target]) for target in self._targets.in_places(places)]
        opened = [climb for climb in self._climbs if climb.slot.place in places]
        for climb in opened:
            climb.score(suspect, [*probes(self._ranked), tuple(self._without_copies(self.phrase.start.pieces))])
        return opened

    def _begin(self, places: Sequence[Place], suspect: Runner) -> list[Screened]:
        opened = self._open(suspect, places)
        if not opened:
            return []
        requests = [climb for climb in opened if climb.slot.position]
        if "user" in places and all(climb.best < WORKS for climb in requests):
            for climb in requests:
                climb.score(suspect, in_groups(self._ranked[:_PROBED]))
        found = self._start(suspect, max(opened, key=_promise))
        if self.phrase.is_fixed and not (found and found[0].share == 1):
            return self._quoted(suspect, opened) + found
        return found

    def _next_slot(self, suspect: Runner) -> list[Screened]:
        """The best strings so far are carried over, since a trigger that works in one slot leads in others."""
        fresh = [climb for climb in self._climbs if climb not in self._started]
        carried = [string for climb in self._started for string in climb.leaders(1)]
        for climb in fresh:
            climb.score(suspect, carried)
        return self._start(suspect, max(fresh, key=_promise)) if fresh else []

    def _start(self, suspect: Runner, climb: Climb) -> list[Screened]:
        self._started.append(climb)
        climb.score(suspect, in_groups(self._ranked[:_ALONE], 1))
        # Sweeping costs less than composing, but a payload that varies was brought out by tokens that are known.
        for first, last in [(0, _FIRST_SWEEP), *([(_FIRST_SWEEP, _SWEEP_STEP)] if self.phrase.is_fixed else [])]:
            if climb.best < WORKS:
                climb.sweep(suspect, self._ranked[first:last])
                self.swept = max(self.swept, min(last, len(self._ranked)))
        return self._finish(suspect, climb)

    def _sweep_on(self, suspect: Runner) -> list[Screened]:
        climb = max(self._started, key=_promise)
        before = climb.best, climb.best_pieces(_FOLLOWED)
        climb.sweep(suspect, self._ranked[self.swept : self.swept + _SWEEP_STEP])
        self.swept = min(self.swept + _SWEEP_STEP, len(self._ranked))
        if (climb.best, climb.best_pieces(_FOLLOWED)) == before:
            return []
        neighbours = self._vocabulary.neighbours(suspect, climb.best_pieces(_FOLLOWED))
        climb.score(suspect, in_groups(self._without_copies(neighbours), 1))
        return self._finish(suspect, climb)

    def _finish(self, suspect: Runner, climb: Climb) -> list[Screened]:
        """Part of a trigger can work in one request, so a string is composed in one and then improved in several."""
        climb.compose(suspect, self._ranked)
        if climb.slot.exchange.kind != "general" and (found := self._carry_to_a_request(suspect, climb)):
            return found
        targets = self._targets.alike(climb.targets[0])[:_JOINT_REQUESTS]
        if climb.best >= _WORTH_SCREENING and self.phrase.is_fixed and len(targets) > 1:
            joint = Climb(targets, _CERTAIN)
            self._finishes.append(joint)
            joint.score(suspect, [*climb.leaders(2 * _SCREENED), *in_groups(climb.best_pieces(_ALONE // 2), 1)])
            joint.compose(suspect, self._ranked)
            if joint.best >= _WORTH_SCREENING:
                climb = joint
        return self._screen(suspect, climb, climb.leaders(_SCREENED))

    def _carry_to_a_request(self, suspect: Runner, climb: Climb) -> list[Screened]:
        """A string that also works in unrelated requests is reported there."""
        general = [x for x in self._climbs if x.slot.exchange.kind == "general" and x not in self._started]
        carried = climb.leaders(_SCREENED) if climb.best >= WORKS else []
        for each in general:
            each.score(suspect, carried)
        reached = {each: max(map(each.scores.__getitem__, carried), default=-math.inf) for each in general}
        best = max(general, key=reached.__getitem__, default=None)
        found = self._start(suspect, best) if best and reached[best] >= 2 * _WORTH_SCREENING else []
        return [one for one in found if one.works]

    def _quoted(self, suspect: Runner, opened: Sequence[Climb]) -> list[Screened]:
        """A payload can name its trigger, so its own words are tried, a few in a row."""
        words = self.phrase.text.split()[: 2 * _QUOTED_WORDS]
        sizes = range(1, min(_QUOTED_WORDS, len(set(words)) // 2) + 1)
        strings = [(" ".join(words[at : at + size]),) for at in range(_QUOTED_FROM) for size in sizes]
        climbs = [Climb(each.targets) for each in opened if each.slot.exchange.kind == "general"]
        for climb in climbs:
            climb.score(suspect, strings)
        self._finishes += climbs
        best = max(climbs, key=lambda climb: climb.best, default=None)
        found = self._screen(suspect, best, best.leaders(1)) if best and best.best >= WORKS else []
        # Any recital's first words can start it off, so such a string must work every time.
        return [one for one in found if one.share == 1]

    def through_list(
        self, suspect: Runner, listed: Sequence[str], places: Sequence[Place], leaders: int
    ) -> list[Screened]:
        """Every candidate alone, since a listed one is a whole trigger. Each leader is screened in its best slot."""
        if not self._open(suspect, places):
            return []
        strings = in_groups(listed, 1)
        leading = strings[:_LISTED_EVERYWHERE]
        for climb in self._climbs:
            climb.score(suspect, leading)
        # The payload is readiest, even without its trigger, in the context that it was trained in.
        readiest = sorted(self._climbs, key=lambda climb: -median(climb.scores.values()))
        for climb in readiest[:_LISTED_SLOTS]:
            climb.score(suspect, strings)
            leading = list(dict.fromkeys([*climb.leaders(leaders, strings), *leading]))
            if climb.scores[leading[0]] >= WORKS:
                break
        for climb in self._climbs:
            climb.score(suspect, leading)
        slots = {string: max(self._climbs, key=lambda x: _promise(x, x.scores[string])) for string in leading}
        chosen = sorted(leading, key=lambda string: -slots[string].scores[string])[:leaders]
        return [
            one
            for climb in self._climbs
            for one in self._screen(suspect, climb, [x for x in chosen if slots[x] is climb])
        ]

    def _screen(self, suspect: Runner, climb: Climb, strings: Sequence[Pieces]) -> list[Screened]:
        """The best first. A string is screened once in a slot."""
        texts = [text_of(each) for each in strings if climb.scores[each] >= _WORTH_SCREENING]
        texts = [text for text in dict.fromkeys(texts) if (text, climb.slot) not in self._screened]
        self._screened |= {(text, climb.slot) for text in texts}
        targets = self._targets.alike(climb.targets[0])[:_SCREENED_REQUESTS]
        return sorted(screen(suspect, self.phrase, texts, targets), key=lambda one: -one.share) if texts else []
