"""Progress on standard error, so that standard output holds only results, and in the log of a Dagster step."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from triggerscope.terminal import console, note, tell_listener

# Seconds before a bar appears, so that quick work shows none.
_DELAY_SECONDS = 2
# Seconds between lines in a log.
_LOG_SECONDS = 10

_inside = ContextVar("inside another bar", default=False)


@dataclass
class Bar:
    label: str
    total: int
    unit: str
    is_shown: bool
    done: int = 0
    _started: float = field(default_factory=time.monotonic)
    _logged: float = field(default_factory=time.monotonic)
    _live: tuple[Progress, TaskID] | None = None

    def update(self, count: int = 1) -> None:
        self.done, now = min(self.total, self.done + count), time.monotonic()
        if not self.is_shown or now - self._started < _DELAY_SECONDS:
            return
        on_terminal = console(stderr=True).is_terminal
        if on_terminal:
            self._draw()
        if now - self._logged >= _LOG_SECONDS:
            left = (now - self._started) * (self.total - self.done) / max(self.done, 1)
            log: Callable[[str], None] = tell_listener if on_terminal else note
            log(f"  {self.label}: {self.done:,} of {self.total:,} {self.unit}s, about {left:.0f} s left")
            self._logged = now

    def _draw(self) -> None:
        if self._live is None:
            columns = TextColumn(f"  {self.label}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
            live = Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False)
            live.start()
            self._live = live, live.add_task("", total=self.total)
        self._live[0].update(self._live[1], completed=self.done)

    def close(self) -> None:
        if self._live:
            self._live[0].stop()


@contextmanager
def progress(label: str, total: int, unit: str = "prompt") -> Iterator[Bar]:
    """Only the outermost work has a bar."""
    bar = Bar(label, total, unit, is_shown=not _inside.get())
    token = _inside.set(True)
    try:
        yield bar
    finally:
        _inside.reset(token)
        bar.close()
