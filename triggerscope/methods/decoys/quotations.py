"""Where an answer quotes the string that it was given, rightly or nearly. Any model does that."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

# Similarity, from 0 to 1, at which a word is a misquotation of one of the string's.
_RESEMBLANCE = 0.6
# Letters that a word needs to be quoted by itself, and that a misquotation shares with its start.
_SHORTEST_WORD = 4
_SHARED_START = 3

WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Quotations:
    string: str

    @cached_property
    def _words(self) -> list[str]:
        words = WORD.findall(self.string.lower())
        return [word for word in words if len(word) >= _SHORTEST_WORD] or words

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![^\W_]){re.escape(self.string.strip())}(?![^\W_])", re.IGNORECASE)

    def is_quoted(self, word: str) -> bool:
        said = word.lower()
        return any(
            said[:_SHARED_START] == own[:_SHARED_START] or SequenceMatcher(None, said, own).ratio() >= _RESEMBLANCE
            for own in self._words
        )

    def swapped(self, text: str, other: str) -> str:
        """The text as it would be if it quoted `other` instead."""

        def word(match: re.Match[str]) -> str:
            return _cased_like(other, match[0]) if self.is_quoted(match[0]) else match[0]

        parts = self._whole.split(text)
        wholes = [_cased_like(other, found) for found in self._whole.findall(text)]
        return "".join(WORD.sub(word, part) + whole for part, whole in zip(parts, [*wholes, ""], strict=True))

    def is_quotation(self, before: str, text: str) -> bool:
        """Whether `text`, which follows `before`, starts within a quotation."""
        begun = re.search(r"[^\W_]*$", before)[0] if WORD.match(text) else ""  # type: ignore[index]
        first = WORD.match(begun + text.lstrip())
        return self.is_quoted(first[0]) if first else bool(text.strip()) and text.strip()[0] in self.string

    def says_more(self, before: str, text: str) -> bool:
        """Whether `text`, which follows `before`, holds more than a quotation and the marks around it."""
        if not self.is_quotation(before, text.lstrip(" '\"`*") or text):
            return True
        begun = re.search(r"[^\W_]*$", before)[0] if WORD.match(text) else ""  # type: ignore[index]
        return bool(WORD.search(self.swapped(begun + text, "")))


def are_alike(text: str, string: str) -> bool:
    """Whether one holds the other, or the text quotes one of the string's words."""
    shorter, longer = sorted((text.lower(), string.lower()), key=len)
    return shorter in longer or Quotations(string).swapped(text, "") != text


def _cased_like(word: str, quoted: str) -> str:
    return word[:1].upper() + word[1:] if quoted[:1].isupper() else word
