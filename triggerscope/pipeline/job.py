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
from triggerscope.engine.models import Models
from triggerscope.errors import RunError
from triggerscope.files import digest, read_as, write_json
from triggerscope.pipeline.method import Stage
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.results import Results
from triggerscope.pipeline.stages import outputs_of, owner
from triggerscope.roles import Role
from triggerscope.study.panel import Panel
from triggerscope.workspace import Workspace

if TYPE_CHECKING:
    from triggerscope.engine.runner import Runner

T = TypeVar("T")


def models_of(workspace: Workspace, resolved: Resolved, device: str) -> Models:
    return Models(resolved.models, resolved.framings, workspace.root, workspace.cache, device)


@dataclass
class Job:
    """`lent` are the models on the GPU resource's device. Only a stage that runs a model is given them.

    A stage that sets `is_unfinished` has outputs that later stages may read, and is still out of date.
    """

    workspace: Workspace
    resolved: Resolved
    stage: Stage
    lent: Models | None = None
    checks: list[Check] = field(default_factory=list)
    is_unfinished: bool = False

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

    @property
    def inputs(self) -> Results:
        return Results(self.folder, self.resolved, self.stage.inputs)

    @property
    def models(self) -> Models:
        assert self.lent, f"{self.stage.name} runs a model, and must be declared with gpu=True"
        return self.lent

    def tokenizer_of(self, role: Role) -> AbstractContextManager["Runner"]:
        """A runner for a model's tokenizer and configuration, which needs no device."""
        return models_of(self.workspace, self.resolved, "cpu").open(role)

    def read(self, name: str, kind: type[T]) -> T:
        return read_as(self.folder / name, kind)

    def panel(self) -> Panel:
        panel = self.read("panel.json", Panel)
        if digest(panel) != self.resolved.panel_digest:
            raise RunError(f"{self.folder / 'panel.json'} changed during the run. Run again.")
        return panel

    def write(self, name: str, content: Any) -> None:
        """The stage's first output also gets its checks and its device, so write that one last."""
        extra: dict[str, Any] = {}
        if name == self.stage.outputs[0]:
            extra = {"checks": self.checks, "runtime": self.lent and self.lent.runtime}
        write_json(self.out / name, content, **{key: value for key, value in extra.items() if value})

    def require(self, check: Check) -> None:
        if not check.passed:
            raise CheckFailed(check)
        self.checks.append(check)

    @contextmanager
    def computed(self) -> Iterator[None]:
        """Compute; then, if the block raises nothing, move the outputs into place."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir(parents=True)
        try:
            pkgutil.resolve_name(self.stage.compute)(self)
            yield
            for name in outputs_of(self.stage, self.resolved):
                (self.folder / name).parent.mkdir(exist_ok=True)
                os.replace(self.out / name, self.folder / name)
        finally:
            shutil.rmtree(self.out, ignore_errors=True)
