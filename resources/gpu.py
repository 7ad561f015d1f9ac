"""The device that models and large probes run on."""

import os

import dagster as dg
from pydantic import Field

from triggerscope.pipeline.stages import Stage
from triggerscope.store.audit import Audit, Outcome


class Gpu(dg.ConfigurableResource):  # type: ignore[type-arg]
    """CUDA if present, else MPS, else the CPU. A stage holds it under an OS lock, for one model at a time."""

    device: str | None = Field(
        default=None, description="auto, cpu, mps, cuda or cuda:N. Default: TRIGGERSCOPE_DEVICE where the step runs."
    )

    def refresh(self, audit: Audit, stage: Stage) -> Outcome:
        return audit.refresh(stage, self.device or os.environ.get("TRIGGERSCOPE_DEVICE") or "auto")
