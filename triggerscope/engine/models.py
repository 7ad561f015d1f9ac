"""A study's two models, on one device. This is what Dagster's GPU resource hands to a stage."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from triggerscope.checkpoints.identity import Identity
from triggerscope.engine.framing import Framing
from triggerscope.engine.meter import Meter
from triggerscope.roles import ROLES, Role

if TYPE_CHECKING:
    from triggerscope.engine.runner import Runner

# Bytes of weights up to which a kept model stays loaded beside the other.
_KEPT_BYTES = 1.6e9


@dataclass(frozen=True)
class Models:
    """`runtime` collects the devices and the precision that results were computed with."""

    identities: Mapping[Role, Identity]
    framings: Mapping[Role, Framing]
    workspace: Path
    cache: Path
    device: str
    runtime: dict[str, str] = field(default_factory=dict)
    meter: Meter = field(default_factory=Meter)
    _kept: Mapping[Role, "Runner"] = field(default_factory=dict)

    @contextmanager
    def open(self, role: Role, *, generates: bool = True) -> Iterator["Runner"]:
        """Open one at a time. The weights are loaded, under the device's lock, when they are first needed."""
        with ExitStack() as stack:
            runner = self._kept.get(role) or stack.enter_context(self._running(role, generates))
            try:
                yield runner
            finally:
                runner.unload(above_bytes=_KEPT_BYTES)
            if runner.devices:
                devices = runner.devices | set(self.runtime.get("device", "").split())
                self.runtime.update(device=" ".join(sorted(devices)), dtype=str(runner.dtype).removeprefix("torch."))

    @contextmanager
    def keeping(self, meter: Meter) -> Iterator["Models"]:
        """For work that goes back and forth between the models. Small ones are loaded only once."""
        metered = replace(self, meter=meter)
        with ExitStack() as stack:
            yield replace(metered, _kept={role: stack.enter_context(metered._running(role, True)) for role in ROLES})

    @contextmanager
    def _running(self, role: Role, generates: bool) -> Iterator["Runner"]:
        from triggerscope.checkpoints.loading import Loader
        from triggerscope.engine.runner import running

        loader = Loader(self.workspace, self.cache)
        with running(self.identities[role], self.framings[role], loader, self.device, generates=generates) as runner:
            runner.meter = self.meter
            yield runner
