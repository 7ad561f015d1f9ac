"""One partition for each study of the workspace."""

import dagster as dg

from triggerscope.workspace import Workspace

# Static keys need no run history, so `dg launch` and `dvc repro` work in a fresh clone.
# `triggerscope ui` reloads the code location when the list changes.
studies = dg.StaticPartitionsDefinition(Workspace.current().names())
