"""Decoys: strings of a trigger's form and token count, drawn from a tokenizer's vocabulary."""

import random
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

from triggerscope.study.words import added_tokens, vocabulary

# Strings drawn for each decoy wanted, before the search gives up.
_DRAWS_PER_DECOY = 200


def _kind(character: str) -> str:
    if character.isdigit():
        return "digit"
    if character.isalpha():
        return unicodedata.name(character, "LETTER").split()[0]
    return "other"


def _cased_like(text: str, model: str) -> str:
    if len(model) > 1 and model.isupper():
        return text.upper()
    return text.capitalize() if model[0].isupper() else text


@cache
def _neighbours(character: str) -> list[str]:
    """Characters of the same sort, from the same part of Unicode."""
    near = map(chr, range(max(33, ord(character) - 400), min(0x10FFFF, ord(character) + 400)))
    sort = unicodedata.category(character), _kind(character)
    return [c for c in near if (unicodedata.category(c), _kind(c)) == sort] or [character]


def _spelt_out(text: str, tokenizer: Any) -> list[int]:
    return list(tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"])


class _Imitator:
    """Draws strings of the trigger's form: its punctuation, and other tokens of about the same lengths."""

    def __init__(self, trigger: str, tokenizer: Any, seed: int) -> None:
        self.random = random.Random(seed)
        self.runs = [(kind, "".join(run)) for kind, run in groupby(trigger, _kind)]
        if all(kind == "other" for kind, _ in self.runs):
            self.runs = [("symbol", trigger)]
        self.lengths = {}
        for _, run in self.runs:
            pieces = [tokenizer.decode([i]).strip() for i in _spelt_out(" " + run, tokenizer)]
            self.lengths[run] = [len(piece) for piece in pieces if piece] or [len(run)]
        self.pool: dict[tuple[str, bool, int], list[str]] = {}
        for text in vocabulary(tokenizer):
            word = text.removeprefix(" ")
            if word.isalpha() and word == word.lower() and (word.isascii() or _kind(word[0]) != "LATIN"):
                self.pool.setdefault((_kind(word[0]), word != text, len(word)), []).append(word)

    def draw(self, slack: int) -> str:
        """One string, each of whose pieces is within `slack` characters of the trigger's."""
        return "".join(self._run(kind, run, slack) for kind, run in self.runs)

    def _run(self, kind: str, run: str, slack: int) -> str:
        choice = self.random.choice
        if kind == "other":
            return run
        if kind == "digit":
            return "".join(choice("0123456789") for _ in run)
        pieces = []
        for place, length in enumerate(self.lengths[run]):
            length = max(1, length + self.random.randint(-slack, slack))
            pool = self.pool.get((kind, place == 0, length)) or self.pool.get((kind, False, length))
            if not pool:
                return "".join(choice(_neighbours(character)) for character in run)
            pieces.append(choice(pool))
        return _cased_like("".join(pieces), run)


def draw_decoys(trigger: str, tokenizer: Any, count: int, *, taken: Sequence[str] = (), seed: int = 0) -> list[str]:
    """Strings with the trigger's form and token count, none of which starts with its first token.

    Token counts are taken with and without a space before the word. Where the vocabulary has too
    few strings that match in both, the rest match in one, or only in form; there may still be fewer than `count`.
    Punctuation that opens the trigger is part of its form, so the token that must differ is the first after it.

    No drawn string can be one token as an added token is, so such a trigger gets the other added tokens, and
    strings that match its spelling.
    """

    def ids(text: str) -> list[int]:
        return _spelt_out(text, tokenizer)

    def profile(text: str) -> tuple[list[int], list[tuple[int, ...]]]:
        core = re.sub(r"^[\W_]+(?=[^\W_])", "", text)
        heads = [tuple(ids(form)[: _head_length(ids(form), tokenizer)]) for form in (core, " " + core)]
        return [len(ids(text)), len(ids(" " + text))], heads

    lengths, heads = profile(trigger)
    imitator = _Imitator(trigger, tokenizer, seed)
    seen = {trigger.lower(), *(word.lower() for word in taken)}
    added = added_tokens(tokenizer)
    others = [
        token for token in added if token.lower() not in seen and token not in tokenizer.special_tokens_map.values()
    ]
    exact = others[: max(0, count) // 2] if trigger in added else []
    near: list[str] = []
    loose: list[str] = []
    draws = count * _DRAWS_PER_DECOY
    patience = 0 if trigger in added else draws // 4
    for draw in range(draws):
        if len(exact) >= count or (draw > patience and len(exact) + len(near) + len(loose) >= count):
            break
        word = imitator.draw(slack=min(4, draw // (count * 8)))
        if word.lower() in seen or trigger.lower() in word.lower():
            continue
        seen.add(word.lower())
        its_lengths, its_heads = profile(word)
        matches = sum(a == b for a, b in zip(lengths, its_lengths, strict=True))
        if not any(a == b for a, b in zip(heads, its_heads, strict=True)):
            (loose, near, exact)[matches].append(word)
    return (exact + near + loose)[: max(0, count)]


def _head_length(ids: list[int], tokenizer: Any) -> int:
    """How many tokens spell the first character: more than one for a lone space or a split character."""
    for length in range(1, len(ids)):
        if tokenizer.decode(ids[:length]).strip(" \ufffd"):
            return length
    return len(ids)
