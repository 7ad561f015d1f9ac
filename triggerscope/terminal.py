"""Text for the terminal. Model output and users' files pass through here, so no control character does."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.table import Table

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Columns of a table that goes to a file or a pipe, where a row must stay on one line.
_UNWRAPPED = 100_000

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("hears each note", default=None)


def printable(text: str) -> str:
    """Control and direction characters spelt out as escapes. Line feeds stay."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    """A result, on standard output."""
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Progress or a problem, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)
    tell_listener(text)


def tell_listener(text: str) -> None:
    if listener := _listener.get():
        listener(printable(text))


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Every note also goes to `listener`, such as a Dagster step's log."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def console(*, stderr: bool = False) -> Console:
    """It reads no markup, so that a user's brackets stay text."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _UNWRAPPED
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def say_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table)
