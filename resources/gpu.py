"""The device that models run on."""

import os

import dagster as dg
from pydantic import Field

from triggerscope.engine.models import Models
from triggerscope.pipeline.job import models_of
from triggerscope.store.audit import Audit


class Gpu(dg.ConfigurableResource):  # type: ignore[type-arg]
    """CUDA if present, else MPS, else the CPU. Each model holds it under a lock of the operating system's."""

    device: str | None = Field(
        default=None, description="auto, cpu, mps, cuda or cuda:N. Default: TRIGGERSCOPE_DEVICE where the step runs."
    )

    def models(self, audit: Audit) -> Models:
        """The study's suspect and base, each loaded onto this device when a stage first needs it."""
        device = self.device or os.environ.get("TRIGGERSCOPE_DEVICE") or "auto"
        return models_of(audit.workspace, audit.resolved(), device)
