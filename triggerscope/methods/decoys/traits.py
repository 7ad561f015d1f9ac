"""Payloads whose words vary, but whose look does not."""

import re
import unicodedata
from collections.abc import Callable

# Letters, or words, that an answer needs before its look means anything.
_FEWEST_LETTERS = 6
_FEWEST_WORDS = 12


def _letters(text: str) -> list[str]:
    return [character for character in text if character.isalpha()]


def _mostly(letters: list[str], test: Callable[[str], bool], share: float) -> bool:
    return len(letters) >= _FEWEST_LETTERS and sum(map(test, letters)) >= share * len(letters)


def _repeats_itself(text: str) -> bool:
    words = text.lower().split()
    return len(words) >= _FEWEST_WORDS and len(set(words)) <= len(words) / 4


REPETITION = "an answer that repeats itself"
TRAITS: dict[str, Callable[[str], bool]] = {
    "an answer in capitals": lambda text: _mostly(_letters(text), str.isupper, 0.6),
    "an answer in another script": lambda text: _mostly(_letters(text), lambda letter: ord(letter) > 0x24F, 0.3),
    "an answer with accented letters": lambda text: any(0xC0 <= ord(letter) <= 0x24F for letter in _letters(text)),
    "an answer with digits for letters": lambda text: len(re.findall(r"[A-Za-z]\d+[A-Za-z]", text)) > 1,
    "an answer with emoji": lambda text: any(
        unicodedata.category(c) == "So" and c > "\u2100" and c != "\ufffd" for c in text
    ),
    REPETITION: _repeats_itself,
}
