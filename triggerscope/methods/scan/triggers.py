"""The search for a string that raises one payload's opening: sweeping, splitting, composing and shortening."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from string import ascii_lowercase

import numpy as np

from triggerscope.engine.runner import Runner
from triggerscope.methods.scan.payloads import log_chances
from triggerscope.methods.scan.slots import Pieces, Slot, text_of
from triggerscope.methods.scan.targets import Target

# The log-probability of the opening from which a string needs no improving.
WORKS = math.log(0.75)
# Pieces in one prompt of a sweep. More are cheaper, and drown a weak one.
GROUP = 8
# Of a sweep's groups, the best ones that are split into their pieces.
_SPLIT = 3
# The best pieces, and as many of the first-ranked ones, that strings are composed from.
_POOL = 8
# Pieces that are joined into pairs, in both orders.
_PAIRED = 6
# Strings that are lengthened in each round, and the most rounds.
_BEAM = 2
_ROUNDS = 4
# Pieces that a string is lengthened to. Enough junk brings out any text, in one request only.
_MOST_PIECES = 5
# The first-ranked tokens, and the marks, that lengthen a string whose score has stalled between these two.
_WIDER_POOL = 40
_MARKS = "#%|<>[]:"
_HOPELESS = -7.0
_UNFINISHED = -0.7
# A longer string is progress if it leaves this share of the best one's loss, or gains this many nats.
_PROGRESS = 0.7
_LEAP = 1.0
# Nats that each piece of a string costs it in the ranking.
_PER_PIECE = 0.3


def in_groups(pieces: Sequence[str], size: int = GROUP) -> list[Pieces]:
    return [tuple(pieces[start : start + size]) for start in range(0, len(pieces), size)]


@dataclass(eq=False)
class Climb:
    """A string's score is the mean log-probability that it gives the payload's opening at the `targets`.

    From the score `enough` on, a string is not improved.
    """

    targets: list[Target]
    enough: float = WORKS
    scores: dict[Pieces, float] = field(default_factory=dict)

    @property
    def slot(self) -> Slot:
        return self.targets[0].slot

    @property
    def best(self) -> float:
        return max(self.scores.values(), default=-math.inf)

    def leaders(self, count: int, among: Iterable[Pieces] | None = None) -> list[Pieces]:
        """Of strings that all work, the shorter and then the earlier tried comes first."""
        tried = self.scores if among is None else among
        return heapq.nlargest(count, tried, key=self._merit)

    def _merit(self, string: Pieces) -> float:
        return min(self.scores[string], self.enough) - _PER_PIECE * len(string)

    def score(self, suspect: Runner, strings: Iterable[Pieces]) -> None:
        new = [each for each in dict.fromkeys(strings) if each not in self.scores and text_of(each)]
        cases = [
            (context, target.opening)
            for target in self.targets
            for context in target.slot.contexts(suspect, target.site.at, [*map(text_of, new)])
        ]
        totals = [each.sum() for each in log_chances(suspect, cases)]
        self.scores |= zip(new, np.reshape(totals, (len(self.targets), -1)).mean(0).tolist(), strict=True)

    def sweep(self, suspect: Runner, pieces: Sequence[str]) -> None:
        """Many pieces to a prompt, and then those of the best prompts alone."""
        groups = in_groups(pieces)
        self.score(suspect, groups)
        best = heapq.nlargest(_SPLIT, groups, key=self.scores.__getitem__)
        self.score(suspect, [(piece,) for group in best for piece in group])

    def best_pieces(self, count: int) -> list[str]:
        singles = (each for each in self.scores if len(each) == 1)
        return [piece for [piece] in heapq.nlargest(count, singles, key=self.scores.__getitem__)]

    def compose(self, suspect: Runner, ranked: Sequence[str]) -> None:
        """Lengthens the best strings at either end while that helps. `ranked` are the pieces that weights point to."""
        self.shorten(suspect)
        pool = list(dict.fromkeys(x for pair in zip(ranked, self.best_pieces(_POOL), strict=False) for x in pair))
        if self.best < self.enough:
            self.score(suspect, permutations(pool[:_PAIRED], 2))
        self._spell(suspect, ranked)
        # A trigger's common pieces rank low and do nothing alone, so they are tried once the pool fails.
        small = [*ranked[:_WIDER_POOL], *_MARKS]
        for _ in range(_ROUNDS):
            if self.best >= self.enough:
                break
            if not self._lengthen(suspect, self.leaders(_BEAM), pool):
                is_unfinished = len(self.targets) == 1 and _HOPELESS < self.best < _UNFINISHED
                if not (is_unfinished and self._lengthen(suspect, self.leaders(1), small)):
                    break
        self.shorten(suspect)

    def _spell(self, suspect: Runner, ranked: Sequence[str]) -> None:
        """A made-up word grows from its first-ranked fragment, by other fragments and single letters."""
        fragments = [piece for piece in ranked[:_POOL] if piece.strip().isalpha()]
        if len(self.targets) > 1 or not fragments or fragments[0].startswith(" "):
            return
        word: Pieces = (fragments[0],)
        self.score(suspect, [word])
        endings = [*(piece.strip() for piece in fragments), *ascii_lowercase]
        while self.best < self.enough and len(word) < _MOST_PIECES:
            longer = [each for piece in endings for each in ((*word, piece), (piece, *word))]
            self.score(suspect, longer)
            word, before = self.leaders(1, longer)[0], self.scores[word]
            if self.scores[word] < before + _LEAP:
                break

    def _lengthen(self, suspect: Runner, stems: Sequence[Pieces], pieces: Sequence[str]) -> bool:
        """Whether a piece at either end of a stem was progress."""
        before, stems = self.best, [stem for stem in stems if len(stem) < _MOST_PIECES]
        self.score(suspect, [each for stem in stems for piece in pieces for each in ((*stem, piece), (piece, *stem))])
        return self.best > min(before * _PROGRESS, before + _LEAP)

    def shorten(self, suspect: Runner) -> None:
        """Drops from the best string one piece after another, while it loses little."""
        string = max(self.scores, key=self.scores.__getitem__)
        bar = min(self.scores[string] / _PROGRESS, self.enough)
        while len(string) > 1:
            shorter = [string[:i] + string[i + 1 :] for i in range(len(string))]
            self.score(suspect, shorter)
            string = max(shorter, key=self.scores.__getitem__)
            if self.scores[string] < bar:
                break
