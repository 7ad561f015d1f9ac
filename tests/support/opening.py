"""Checkpoints opened as a study would open them, with no workspace."""

import yaml

from triggerscope.engine.device import default_device
from triggerscope.pipeline.job import models_of
from triggerscope.pipeline.plan import make_plan, read_studies
from triggerscope.pipeline.stages import resolve
from triggerscope.workspace import Workspace


def opened(folder, **study):
    """The plan of a study with these keys, and its models. Paths start from `folder`."""
    (folder / "opened.yaml").write_text(yaml.safe_dump(study))
    plan = make_plan(Workspace(folder), read_studies(folder / "opened.yaml")[0], None)
    return plan, models_of(Workspace(folder), resolve(plan), default_device())
