"""Checks on a stage's inputs and results. Dagster shows them as asset checks, and the report lists them."""

from collections.abc import Sequence
from dataclasses import dataclass

from triggerscope.errors import InputError, RunError

# Items that a message names before it counts the rest.
_EXAMPLES = 5


@dataclass(frozen=True)
class Check:
    """`passed` is None for a check that could not be run."""

    name: str
    passed: bool | None
    message: str


class CheckFailed(RunError):
    """A check whose failure would make every later result wrong, so the stage records nothing."""

    def __init__(self, check: Check) -> None:
        super().__init__(check.message)
        self.check = check


class InputCheckFailed(CheckFailed, InputError):
    """Such a check, on something that the user wrote."""


def some(items: Sequence[str]) -> str:
    """The first few of a list, for a message."""
    more = f" and {len(items) - _EXAMPLES} more" if len(items) > _EXAMPLES else ""
    return ", ".join(items[:_EXAMPLES]) + more
