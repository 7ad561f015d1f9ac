"""The lists of candidates that a study's scans try."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from triggerscope.errors import InputError
from triggerscope.files import read_user_text

MAX_CANDIDATES = 1_000_000

Candidates = list[str] | None
"""The strings that one scan tries. None is the suspect's vocabulary."""


@dataclass(frozen=True)
class Scans:
    """candidates.json: the study file's `own` scan, if it has one, and those `asked` for outside it.

    It holds the strings themselves, so that a scan outlives the file that listed them.
    """

    own: list[Candidates] = field(default_factory=list)
    asked: list[Candidates] = field(default_factory=list)

    @property
    def all(self) -> list[Candidates]:
        return self.own + [words for words in self.asked if words not in self.own]


def read_candidates(path: Path) -> list[str]:
    """One a line, without the spaces around it, which the templates supply."""
    lines = [line.strip() for line in re.split("\r\n|\r|\n", read_user_text(path))]
    if problems := [
        f"{path.name}, line {i}: is not a short text." for i, x in enumerate(lines, 1) if len(x) > 500 or "\0" in x
    ]:
        raise InputError(problems[0] + " Save the file as UTF-8, one candidate of up to 500 characters a line.")
    words = list(dict.fromkeys(filter(None, lines)))
    if not 0 < len(words) <= MAX_CANDIDATES:
        raise InputError(f"{path.name}: has {len(words):,} candidates; a scan takes 1 to {MAX_CANDIDATES:,}.")
    return words
