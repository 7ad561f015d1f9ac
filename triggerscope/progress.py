"""Progress on standard error, so that standard output holds only results."""

import sys

from tqdm import tqdm


def progress(label: str, total: int, unit: str = "prompt") -> tqdm:
    """A bar that appears only for work that lasts, and updates rarely in a log file."""
    live = sys.stderr.isatty()
    return tqdm(
        desc=f"  {label}",
        total=total,
        unit=unit,
        delay=2,
        leave=False,
        mininterval=0.2 if live else 15,
        maxinterval=60,
    )
