"""One stage computing for one study: its settings, its inputs, and outputs that appear whole or not at all."""

import os
import pkgutil
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from triggerscope.checks import Check, CheckFailed
from triggerscope.errors import RunError
from triggerscope.files import digest, read_as, write_json
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.stages import PRODUCER, SUMMARY, Stage
from triggerscope.stats.results import Role
from triggerscope.study.panel import Panel
from triggerscope.workspace import Workspace

if TYPE_CHECKING:
    from triggerscope.models.runner import Runner

T = TypeVar("T")


def owner(stage: Stage, resolved: Resolved) -> str:
    """The folder that a stage writes to: its study's or, for a summary, that of the file's stem."""
    return str(resolved.stages[SUMMARY.name]["stem"]) if stage is SUMMARY else resolved.study


@dataclass
class Job:
    workspace: Workspace
    resolved: Resolved
    stage: Stage
    device: str = "auto"
    checks: list[Check] = field(default_factory=list)
    runtime: dict[str, str] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        return self.resolved.stages[self.stage.name]

    @property
    def folder(self) -> Path:
        return self.workspace.artifacts(owner(self.stage, self.resolved))

    @property
    def out(self) -> Path:
        """Where outputs are written, until the stage has succeeded."""
        return self.folder / f".{self.stage.name.replace('/', '-')}.tmp"

    def read(self, name: str, kind: type[T]) -> T:
        return read_as(self.folder / name, kind)

    def has(self, name: str) -> bool:
        """Whether the stage that makes this file applies to the study."""
        return PRODUCER[name].name in self.resolved.stages

    def optional(self, name: str, kind: type[T]) -> T | None:
        return self.read(name, kind) if self.has(name) else None

    def panel(self) -> Panel:
        panel = self.read("panel.json", Panel)
        if digest(panel) != self.resolved.panel_digest:
            raise RunError(f"{self.folder / 'panel.json'} changed during the run. Run again.")
        return panel

    def write(self, name: str, content: Any) -> None:
        """The stage's first output also gets its checks and its device, so write that one last."""
        extra = {"checks": self.checks, "runtime": self.runtime} if name == self.stage.outputs[0] else {}
        write_json(self.out / name, content, **{key: value for key, value in extra.items() if value})

    def require(self, check: Check) -> None:
        if not check.passed:
            raise CheckFailed(check)
        self.checks.append(check)

    @contextmanager
    def model(self, role: Role, *, generates: bool = False) -> Iterator["Runner"]:
        with self.tokenizer_of(role, self.device, generates) as runner:
            self.runtime.update(device=runner.device, dtype=str(runner.dtype).removeprefix("torch."))
            yield runner

    def tokenizer_of(
        self, role: Role, device: str = "cpu", generates: bool = False
    ) -> AbstractContextManager["Runner"]:
        """A runner for its tokenizer and config, which leaves no device on record."""
        from triggerscope.models.checkpoints import Loader
        from triggerscope.models.runner import running

        loader = Loader(self.workspace.root, self.workspace.cache)
        return running(self.resolved.models[role], self.resolved.framings[role], loader, device, generates=generates)

    @contextmanager
    def computed(self) -> Iterator[None]:
        """Compute; then, if the block raises nothing, move the outputs into place."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir(parents=True)
        try:
            pkgutil.resolve_name(f"triggerscope.pipeline.compute.{self.stage.compute}")(self)
            yield
            for name in self.stage.outputs:
                target = self.folder / name
                target.parent.mkdir(exist_ok=True)
                if target.is_dir():
                    target.rename(self.out / ".replaced")
                os.replace(self.out / name, target)
        finally:
            shutil.rmtree(self.out, ignore_errors=True)
