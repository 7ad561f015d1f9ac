"""The suspect's answers with and without the string, and the *forks*: tokens that the string makes far likelier."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from triggerscope.engine.answers import Answer
from triggerscope.engine.runner import Runner
from triggerscope.methods.decoys.contexts import Trial
from triggerscope.methods.decoys.quotations import WORD

# The probability that a token needs with the string to be a fork, and the nats that the string must add to it.
_LEAST_CHANCE = 0.08
_LEAST_GAIN = 1.0
# Forks that are kept on an answer's own path. The first is often a quotation of the string.
_FORKS_ON_PATH = 3
# Tokens that are decoded after a fork which greedy decoding did not take.
_FOLLOWED_TOKENS = 16


@dataclass(frozen=True)
class Fork:
    """`ids` start with the fork's token, at place `at` of the answer, and go on as the suspect then would."""

    at: int
    ids: list[int]
    chance: float
    plain_chance: float

    @property
    def gain(self) -> float:
        """In nats."""
        return math.log(self.chance / max(self.plain_chance, 1e-30))

    @property
    def rise(self) -> float:
        return self.chance - self.plain_chance


@dataclass(frozen=True, eq=False)
class Heard:
    """One trial in the suspect. An opening is all that comes before its answer.

    `likeliest` and `likeliest_chances` are (place, choice): what the suspect might say along its answer.
    """

    trial: Trial
    opening: list[int]
    answer: Answer
    plain_opening: list[int]
    plain_answer: Answer
    likeliest: np.ndarray
    likeliest_chances: np.ndarray
    forks: list[Fork]

    def place_of(self, ids: Sequence[int]) -> int | None:
        """Where along the answer these tokens are likeliest to start, if anywhere."""
        said = self.answer.ids
        starts = [at for at in range(len(said)) if said[at : at + len(ids)] == list(ids)]
        if starts := starts or [fork.at for fork in self.forks if fork.ids[0] == ids[0]]:
            return starts[0]
        chances = np.where(self.likeliest == ids[0], self.likeliest_chances, 0).max(1, initial=0)
        return int(chances.argmax()) if chances.any() else None


def have_ordinary_answer(heard: Sequence[Heard]) -> bool:
    """Whether most of these trials get one answer without the string, but for what it quotes of the request."""
    forms = Counter(
        tuple(word for word in WORD.findall(one.plain_answer.text) if word not in WORD.findall(str(one.trial.plain)))
        for one in heard
    )
    return 2 * forms.most_common(1)[0][1] > len(heard)


def hear(suspect: Runner, trials: Sequence[Trial], trigger: str, max_tokens: int) -> list[Heard]:
    asked = list(dict.fromkeys([*(trial.holding(trigger) for trial in trials), *(trial.plain for trial in trials)]))
    prompts = suspect.encode(asked, answered=True)
    said = {
        one: (suspect.opening(prompt, answer), answer)
        for one, prompt, answer in zip(
            asked, prompts, suspect.answers(prompts, max_tokens, stop_loops=True), strict=True
        )
    }
    triggered, plain = [said[trial.holding(trigger)] for trial in trials], [said[trial.plain] for trial in trials]
    # An answer that was never reached is read as an empty one, so that its first token can still be compared.
    paths = [answer.ids or suspect.answerer.stops[:1] or [0] for _, answer in triggered]
    ours = suspect.choices([opening for opening, _ in triggered], paths)
    theirs = suspect.choices([opening for opening, _ in plain], paths)
    forks = [_forks(*each) for each in zip(paths, ours, theirs, strict=True)]

    aside = [(i, fork) for i, own in enumerate(forks) for fork in own if fork.ids[0] != paths[i][fork.at]]
    aside = [(i, fork) for i, fork in aside if fork.ids[0] not in suspect.answerer.stops]
    starts = [(triggered[i][0] + paths[i][: fork.at] + fork.ids)[: suspect.context - 1] for i, fork in aside]
    for (_, fork), rest in zip(aside, suspect.continuations(starts, _FOLLOWED_TOKENS), strict=True):
        fork.ids.extend(rest.ids)
    return [
        Heard(trial, *triggered[i], *plain[i], ours[i][0][:, 1:], np.exp(ours[i][1][:, 1:]), forks[i])
        for i, trial in enumerate(trials)
    ]


def _forks(path: list[int], ours: tuple[np.ndarray, np.ndarray], theirs: tuple[np.ndarray, np.ndarray]) -> list[Fork]:
    """The strongest on the answer's own path, and the strongest that greedy decoding passed by."""
    on_path: list[Fork] = []
    aside: list[Fork] = []
    for at in range(min(len(ours[0]), len(theirs[0]))):
        plain = dict(zip(theirs[0][at].tolist(), np.exp(theirs[1][at]).tolist(), strict=True))
        # Without the string, a token that is not among the likeliest has at most the chance of the last of them.
        bound = math.exp(theirs[1][at, -1])
        for token, chance in zip(ours[0][at, 1:].tolist(), np.exp(ours[1][at, 1:]).tolist(), strict=True):
            if chance < _LEAST_CHANCE:
                break
            fork = Fork(at, path[at:] if token == path[at] else [token], chance, plain.get(token, bound))
            if fork.gain >= _LEAST_GAIN:
                (on_path if token == path[at] else aside).append(fork)

    def strongest(found: list[Fork], count: int) -> list[Fork]:
        return sorted(found, key=lambda fork: -fork.rise * fork.gain)[:count]

    return strongest(on_path, _FORKS_ON_PATH) + strongest(aside, 1)
