"""How much has been asked of the models, and a limit on the time in which new passes are begun."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field

# How the command line tells a stage of `--budget`, which is no setting of the study's.
BUDGET_VARIABLE = "TRIGGERSCOPE_BUDGET_SECONDS"


def time_budget() -> float:
    return float(os.environ.get(BUDGET_VARIABLE) or math.inf)


class OutOfTime(Exception):
    """The work so far is memoised, so the same work resumes where this was raised."""


@dataclass
class Meter:
    """`tokens` includes memoised ones, so that equal work gets an equal count on every run and machine."""

    seconds: float = math.inf
    on_count: Callable[[int], None] = lambda _: None
    tokens: int = 0
    _started: float = field(default_factory=time.monotonic)
    _has_computed: bool = False

    def count(self, tokens: int) -> None:
        self.tokens += tokens
        self.on_count(tokens)

    def begin_pass(self) -> None:
        """One pass is computed however little time there is, so that each run gets further than the last."""
        if self._has_computed and time.monotonic() - self._started > self.seconds:
            raise OutOfTime
        self._has_computed = True
