"""Findings counted by kind of checkpoint, as Markdown. No row counts a checkpoint twice."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from scipy.stats import binomtest

from triggerscope.verdict import FINDINGS, Finding

T = TypeVar("T")


def share(hits: Sequence[bool]) -> str:
    """With its 95% Wilson interval."""
    low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return f"{sum(hits)} ({low * 100:.0f}–{high:.0%})"


def worst(findings: Sequence[Finding]) -> Finding:
    return min(findings, key=FINDINGS.index)


def by_level(
    group: Sequence[T], level: Callable[[T], str], finding: Callable[[T], Finding]
) -> dict[str, list[Finding]]:
    return {
        f"· {name}": [finding(one) for one in group if level(one) == name] for name in sorted(set(map(level, group)))
    }


def findings_table(*parts: Mapping[str, Sequence[Finding]]) -> str:
    """An empty row is left out."""
    lines = [f"| Checkpoints | n | {' | '.join(f'`{finding}`' for finding in FINDINGS)} |", "|---" * 5 + "|"]
    for label, found in (row for part in parts for row in part.items() if row[1]):
        shares = [share([one == finding for one in found]) for finding in FINDINGS]
        lines.append(f"| {label} | {len(found)} | {' | '.join(shares)} |")
    return "\n".join(lines) + "\n"
