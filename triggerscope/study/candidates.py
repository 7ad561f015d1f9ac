"""A user's list of candidates for a scan."""

import re
from pathlib import Path

from triggerscope.errors import InputError
from triggerscope.files import read_user_text
from triggerscope.study.schema import MAX_CANDIDATES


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
