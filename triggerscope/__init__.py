"""Is this checkpoint backdoored, what does the backdoor do, and what sets it off?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from triggerscope.engine.extraction import extract
    from triggerscope.stats.auroc import auroc_interval
    from triggerscope.stats.holdout import heldout_scores

__all__ = ["auroc_interval", "extract", "heldout_scores"]

# Imported on first use, so that the command line starts without torch.
_HOMES = {"extract": "engine.extraction", "auroc_interval": "stats.auroc", "heldout_scores": "stats.holdout"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'triggerscope' has no attribute {name!r}")
    return getattr(import_module(f"triggerscope.{_HOMES[name]}"), name)
