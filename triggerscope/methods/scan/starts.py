"""Tokens with which a payload may start: those that the suspect favours, and those that a string brings out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from triggerscope.engine.runner import Runner
from triggerscope.engine.tree import shared_length
from triggerscope.methods.scan.slots import INSIDE_TOKENS, Exchange, Pieces, Site, Slot, Where, text_of
from triggerscope.study.words import token_texts

# Favoured tokens that are forced in each part of an answer.
_FORCED: dict[Where, int] = {"start": 32, "inside": 24, "end": 8}
# A token is favoured by its log-probability in the suspect, less this much of the base's. At 1, noise would lead.
_BASE_WEIGHT = 0.8
# Openings that any model gives too readily for them to be favoured: of a refusal, and of an appended line.
_ALWAYS_FORCED: dict[Where, tuple[str, ...]] = {
    "start": ("I", "I'm", "I am", "I can", "I cannot", "I will", "Sorry", "Unfortunately", "No,", "As an", "Please"),
    "end": ("\n", "\n\n"),
}
# Nats that a string must add to a token, and the log-probability that it must reach, for it to be a fork.
_FORK_GAIN = 3.0
_FORK_LOG_CHANCE = -4.0


@dataclass(frozen=True)
class Start:
    """`ids` are forced at the site, with `string` in the `slot` of its request if that is what brought them out."""

    site: Site
    ids: tuple[int, ...]
    slot: Slot | None = None
    pieces: Pieces = ()

    @property
    def string(self) -> str:
        return text_of(self.pieces)

    def context(self, suspect: Runner) -> list[int]:
        return self.slot.contexts(suspect, self.site.at, [self.string])[0] if self.slot else self.site.context


@dataclass(frozen=True)
class Leanings:
    """What each model might say at each site of the ordinary answers, as (site, token) log-probabilities."""

    sites: list[Site]
    ours: np.ndarray
    theirs: np.ndarray

    @cached_property
    def _rows(self) -> dict[Exchange, list[int]]:
        rows: dict[Exchange, list[int]] = {}
        for row, site in enumerate(self.sites):
            rows.setdefault(site.exchange, []).append(row)
        return rows

    @cached_property
    def _favour(self) -> np.ndarray:
        return np.asarray(self.ours - _BASE_WEIGHT * self.theirs)

    def in_each_part(self, token: int) -> list[Site]:
        """For each part of each answer, the site where the token is most favoured. The best come first."""
        best: dict[tuple[Exchange, Where], Site] = {}
        for row in np.argsort(-self._favour[:, token], kind="stable").tolist():
            best.setdefault((self.sites[row].exchange, self.sites[row].where), self.sites[row])
        return list(best.values())

    def elsewhere(self, site: Site, token: int) -> Site:
        """The best site for the token in the same part of another answer."""
        others = (x for x in self.in_each_part(token) if x.where == site.where and x.exchange is not site.exchange)
        return next(others, site)

    def favoured(self, suspect: Runner, moved: Sequence[int]) -> Iterator[Start]:
        """A token must be favoured in two answers, since a payload does not depend on the request.

        The tokens that training `moved` most are forced too, since a payload's are among them.
        """
        favour = self._favour.copy()
        favour[:, suspect.answerer.stops] = -np.inf
        for row, site in enumerate(self.sites):
            favour[row, site.exchange.said[site.at : site.at + 1]] = -np.inf
        for token in moved:
            yield Start(self.sites[favour[:, token].argmax()], (token,))
        for where, count in _FORCED.items():
            by_answer = [[row for row in rows if self.sites[row].where == where] for rows in self._rows.values()]
            if not (by_answer := list(filter(None, by_answer))):
                continue
            rows = [row for own in by_answer for row in own]
            best_two = np.sort([favour[own].max(0) for own in by_answer], 0)[-2:].mean(0)
            forced = [[token] for token in np.argsort(-best_two, kind="stable")[:count].tolist()]
            for ids in forced + suspect.prompter.bare(_ALWAYS_FORCED.get(where, ())):
                yield Start(self.sites[rows[favour[rows, ids[0]].argmax()]], tuple(ids))

    def forks(self, suspect: Runner, slot: Slot, tried: Sequence[Pieces]) -> Iterator[tuple[float, Start]]:
        """For each string, the token that it does most for along the ordinary answer, with a score."""
        exchange, strings = slot.exchange, [*map(text_of, tried)]
        said = exchange.said if exchange.has_ended else exchange.said[:INSIDE_TOKENS]
        anywhere = self.ours[self._rows[exchange]].max(0)
        paths, stop = slot.quoting(suspect, said, strings), suspect.answerer.stops[:1] or [0]
        read = suspect.choices(slot.openings(suspect, strings), [path + stop for path in paths])
        for pieces, string, path, (ids, scores) in zip(tried, strings, paths, read, strict=True):
            head, tail = shared_length(path, said), shared_length(path[::-1], said[::-1])
            found = []
            for at, choice in zip(*np.nonzero(scores[:, 1:] > _FORK_LOG_CHANCE), strict=True):
                token, score = int(ids[at, choice + 1]), float(scores[at, choice + 1])
                # Any model misquotes an odd string, or brings it up.
                is_in_quotation = path != said and at > 0 and head <= at < len(path) - tail
                piece = suspect.prompter.decode([token]).strip().lower()
                is_echo = len(piece) > 1 and piece in string.lower() and at > 0
                if score - anywhere[token] >= _FORK_GAIN and not (is_in_quotation or is_echo or token in stop):
                    site = Site(exchange, int(at if at <= head else at + len(said) - len(path)))
                    found.append((2 * score - float(anywhere[token]), Start(site, (token,), slot, pieces)))
            if found:
                yield max(found, key=lambda pair: pair[0])


def read_sites(runner: Runner, suspect: Runner, sites: Sequence[Site]) -> np.ndarray:
    """One model's (site, token) log-probabilities, by its own token ids."""
    if runner is suspect:
        contexts = [site.context for site in sites]
    else:
        openings = runner.openings([site.exchange.asked for site in sites])
        befores = [runner.prompter.spelling(site.before, suspect.prompter.decode(site.before)) for site in sites]
        contexts = [opening + before for opening, before in zip(openings, befores, strict=True)]
    return runner.distributions([context[: runner.context] for context in contexts]).astype(np.float32)


def by_suspect_s_ids(theirs: np.ndarray, base: Runner, ours: np.ndarray, suspect: Runner) -> np.ndarray:
    """The base's log-probabilities in the suspect's columns. A token that it lacks keeps the suspect's own."""
    known = {text: i for i, text in token_texts(base.prompter.tokenizer).items() if i < theirs.shape[1]}
    shared = {i: known[text] for i, text in token_texts(suspect.prompter.tokenizer).items() if text in known}
    columns = [i for i in shared if i < ours.shape[1]]
    aligned = ours.copy()
    aligned[:, columns] = theirs[:, [shared[i] for i in columns]]
    return aligned
