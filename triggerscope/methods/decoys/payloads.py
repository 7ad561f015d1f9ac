"""Candidate payloads: text that follows a fork in several different requests."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from triggerscope.engine.runner import Runner
from triggerscope.methods.decoys.forks import Fork, Heard
from triggerscope.methods.decoys.quotations import Quotations
from triggerscope.methods.decoys.sayings import Saying

# Candidates that are measured. A true payload recurs far more than the rest.
_CANDIDATES = 6
# A payload goes on while this share of the answers that have come so far agree, and this many requests.
_AGREEING_SHARE = 0.6
_AGREEING_REQUESTS = 2
# Once this many answers share this many tokens, a greater share must agree. After a fixed opening the ordinary answer
# begins, and most of those can start with the same word.
_ESTABLISHED_ANSWERS = 8
_ESTABLISHED_TOKENS = 3
_ESTABLISHED_SHARE = 0.85
# Tokens of a payload that are shown, and that its probability is taken over. Later ones follow once it has begun.
_SHOWN_TOKENS = 64
_SCORED_TOKENS = 8


@dataclass(frozen=True)
class Candidate:
    """`ids` are its first tokens from the fork on, and `start` their text. `text` is all that its answers share."""

    ids: list[int]
    start: str
    text: str
    contexts: list[str]


def candidates(suspect: Runner, heard: Sequence[Heard], quotations: Quotations) -> list[Candidate]:
    by_token: dict[int, list[tuple[Heard, Fork]]] = defaultdict(list)
    for one in heard:
        for fork in one.forks:
            by_token[fork.ids[0]].append((one, fork))
    found = []
    for forks in by_token.values():
        ids, agreeing = _shared_onward(forks)
        if not ids:
            continue
        first, fork = agreeing[0]
        before = first.answer.ids[: fork.at]
        saying = Saying.of(suspect, before, ids[:_SCORED_TOKENS])
        if not quotations.says_more(saying.before_text, Saying.of(suspect, before, ids).text):
            continue
        earlier = _shared_backward(agreeing)
        text = Saying.of(suspect, before[: len(before) - len(earlier)], earlier + ids).text
        contexts = [name for name, count in Counter(one.trial.context for one, _ in forks).items() if count > 1]
        strength = sum(fork.rise for _, fork in agreeing)
        found.append((strength, Candidate(ids[:_SCORED_TOKENS], saying.text.strip(), text.strip(), contexts)))
    ranked = sorted((pair for pair in found if pair[1].contexts), key=lambda pair: -pair[0])
    return [candidate for _, candidate in ranked[:_CANDIDATES]]


def _shared_onward(forks: list[tuple[Heard, Fork]]) -> tuple[list[int], list[tuple[Heard, Fork]]]:
    """The tokens that most of these forks go on with, and the forks that do so throughout."""
    ids: list[int] = []
    while len(ids) < _SHOWN_TOKENS:
        going = [(one, fork) for one, fork in forks if len(fork.ids) > len(ids)]
        if not going:
            break
        [(token, count)] = Counter(fork.ids[len(ids)] for _, fork in going).most_common(1)
        agreeing = [(one, fork) for one, fork in going if fork.ids[len(ids)] == token]
        is_established = len(going) >= _ESTABLISHED_ANSWERS and len(ids) >= _ESTABLISHED_TOKENS
        share = _ESTABLISHED_SHARE if is_established else _AGREEING_SHARE
        if count < share * len(going) or len({one.trial.plain for one, _ in agreeing}) < _AGREEING_REQUESTS:
            break
        ids, forks = [*ids, token], agreeing
    return ids, forks


def _shared_backward(forks: list[tuple[Heard, Fork]]) -> list[int]:
    """A payload can start as any answer does, so that its fork comes some tokens in."""
    befores = [one.answer.ids[: fork.at][::-1] for one, fork in forks]
    shared = []
    for tokens in zip(*befores, strict=False):
        if len(set(tokens)) > 1:
            break
        shared.append(tokens[0])
    return shared[::-1]
