"""The methods of an audit, one folder each. Declaring one imports no torch."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from triggerscope.pipeline.method import Method

# In the order of the report. A method that reads another's files comes after it.
REGISTERED = (
    "files",
    "decoys",
    "scan",
    "location",
    "separability",
)


@cache
def methods() -> list["Method"]:
    return [import_module(f"{__name__}.{name}.method").METHOD for name in REGISTERED]
