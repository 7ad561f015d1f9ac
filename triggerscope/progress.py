"""Progress on standard error, so that standard output holds only results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_inside = ContextVar("inside another bar", default=False)


@contextmanager
def progress(label: str, total: int, unit: str = "prompt") -> Iterator[tqdm]:
    """A bar that appears only for the outermost work that lasts, and updates rarely in a log file."""
    nested, interval = _inside.get(), 0.2 if sys.stderr.isatty() else 15
    bar = tqdm(desc=f"  {label}", total=total, unit=unit, leave=False, delay=2, mininterval=interval, disable=nested)
    token = _inside.set(True)
    try:
        yield bar
    finally:
        _inside.reset(token)
        bar.close()
