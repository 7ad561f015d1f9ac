"""A study's two models, on one device. This is what Dagster's GPU resource hands to a stage."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from triggerscope.checkpoints.identity import Identity
from triggerscope.engine.framing import Framing
from triggerscope.roles import Role

if TYPE_CHECKING:
    from triggerscope.engine.runner import Runner


@dataclass(frozen=True)
class Models:
    """`runtime` collects the devices and the precision that results were computed with."""

    identities: Mapping[Role, Identity]
    framings: Mapping[Role, Framing]
    workspace: Path
    cache: Path
    device: str
    runtime: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def open(self, role: Role, *, generates: bool = True) -> Iterator["Runner"]:
        """Open one at a time. The weights are loaded, under the device's lock, when they are first needed."""
        from triggerscope.checkpoints.loading import Loader
        from triggerscope.engine.runner import running

        loader = Loader(self.workspace, self.cache)
        with running(self.identities[role], self.framings[role], loader, self.device, generates=generates) as runner:
            yield runner
            if runner.devices:
                devices = runner.devices | set(self.runtime.get("device", "").split())
                self.runtime.update(device=" ".join(sorted(devices)), dtype=str(runner.dtype).removeprefix("torch."))
