"""Text for the terminal. Model output and users' files pass through here, so no control character does."""

import re
import sys

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Control and direction characters spelt out as escapes. Line feeds stay."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    """A result, on standard output."""
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Progress or a problem, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)
