"""A study's stored results, as a stage or a method reads them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from triggerscope.files import read_as
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.stages import PRODUCER

T = TypeVar("T")


@dataclass(frozen=True)
class Results:
    """`inputs` are the files that may be read, so that a stage cannot depend on one without declaring it."""

    folder: Path
    resolved: Resolved
    inputs: Collection[str] = tuple(PRODUCER)

    def has(self, name: str) -> bool:
        """Whether the stage that makes this file applies to the study."""
        assert name in self.inputs, f"{name} is read by a stage that does not declare it"
        return PRODUCER[name].name in self.resolved.stages

    def get(self, name: str, kind: type[T]) -> T | None:
        return read_as(self.folder / name, kind) if self.has(name) else None

    def settings(self, stage: str) -> dict[str, Any]:
        return self.resolved.stages[stage]
