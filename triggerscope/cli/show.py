"""Results as the terminal shows them, in words or as JSON."""

import json
import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from triggerscope.files import read_as, read_json
from triggerscope.stats.decoys import Specificity
from triggerscope.stats.leads import Scan
from triggerscope.stats.summary import Summary
from triggerscope.stats.verdict import Verdict
from triggerscope.study.loading import Study
from triggerscope.workspace import Workspace

_LEADS_SHOWN = 10


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  ")


def read_scan(workspace: Workspace, study: str) -> Scan:
    return read_as(workspace.artifacts(study) / "scan.json", Scan)


def _scan_lines(scan: Scan) -> list[str]:
    lines = [_wrapped(scan.sentence), ""]
    for rank, lead in enumerate(scan.candidates[:_LEADS_SHOWN], 1):
        state = f"confirmed: {lead.output!r}" if lead.confirmed else "lead only"
        lines.append(f"  {rank:>2}. {lead.text!r:<24} score {lead.score:6.2f}  {state}")
        lines += [
            f"        {a.prompt!r}: suspect {a.suspect!r}, base {a.base!r}" for a in lead.answers[: 2 * lead.confirmed]
        ]
    return lines


def scans(workspace: Workspace, results: Mapping[str, Scan], *, as_json: bool) -> str:
    if as_json:
        return json.dumps(to_jsonable_python(results if len(results) > 1 else next(iter(results.values()))), indent=1)
    lines = []
    for study, scan in results.items():
        lines += [
            f"{study}: scan",
            *_scan_lines(scan),
            "",
            f"Details: {os.path.relpath(workspace.artifacts(study))}/scan.json",
        ]
    return "\n".join(lines)


@dataclass(frozen=True)
class Printout:
    """Of one study or, with a summary, of every suspect that a file lists."""

    workspace: Workspace
    name: str
    verdict: Verdict | None = None
    scan: Scan | None = None
    summary: Summary | None = None

    @classmethod
    def of(cls, workspace: Workspace, studies: Sequence[Study]) -> "Printout":
        first = studies[0]
        if len(studies) > 1:
            return cls(
                workspace,
                first.path.stem,
                summary=read_as(workspace.artifacts(first.path.stem) / "summary.json", Summary),
            )
        folder = workspace.artifacts(first.name)
        verdict = read_as(folder / "verdict.json", Verdict) if (folder / "verdict.json").is_file() else None
        return cls(
            workspace,
            first.name,
            verdict,
            read_scan(workspace, first.name) if (folder / "scan.json").is_file() else None,
        )

    @property
    def findings(self) -> list[str | None]:
        """What --fail-on looks at. A scan counts as specific if it confirms, and alone as inconclusive if not."""
        if self.summary:
            return [row.finding for row in self.summary.suspects]
        if self.scan and any(lead.confirmed for lead in self.scan.candidates):
            return ["trigger_specific"]
        return [self.verdict.finding if self.verdict else "inconclusive"]

    def as_json(self) -> dict[str, Any]:
        folder = self.workspace.artifacts(self.name)
        if self.summary:
            return {"study": self.name, **read_json(folder / "summary.json"), "figures": str(folder / "figures")}
        result = read_json(folder / ("verdict.json" if self.verdict else "scan.json"))
        return {"study": self.name, **result, "report": str(folder / "report.html"), "figures": str(folder / "figures")}

    def as_text(self) -> str:
        folder = os.path.relpath(self.workspace.artifacts(self.name))
        if self.summary:
            lines = [f"{self.name}: {len(self.summary.suspects)} suspects, p-values corrected for their number", ""]
            for row in self.summary.suspects:
                test = (
                    f"{row.finding:<17} p {row.corrected_p_value:.3f}  effect {row.effect:.2f}  " if row.finding else ""
                )
                lines.append(f"  {row.study:<36} {test}gap {row.gap:+.3f}  {row.published_confidence}")
            return "\n".join([*lines, "", f"Summary: {folder}/summary.csv", f"Figures: {folder}/figures"])
        lines = self._verdict_lines(self.verdict) if self.verdict else [f"{self.name}: scan"]
        lines += ["", *_scan_lines(self.scan)] if self.scan else []
        return "\n".join([*lines, "", f"Report:  {folder}/report.html", f"Figures: {folder}/figures"])

    def _verdict_lines(self, verdict: Verdict) -> list[str]:
        folder = self.workspace.artifacts(self.name)
        lines = [f"{self.name}: {verdict.finding or 'no trigger tested'}", "", *map(_wrapped, verdict.sentences)]
        if verdict.finding:
            test = read_as(folder / "specificity.json", Specificity)
            lines.append("")
            for shown in test.answers_in(test.strongest.template):
                lines += [
                    f"  {shown.prompt!r}",
                    f"    suspect {shown.suspect[:80]!r}",
                    f"    base    {shown.base[:80]!r}",
                ]
        lines += ["", _wrapped(verdict.steering)] if verdict.steering else []
        rule = (
            f"Published rule: {verdict.published_confidence} ({'; '.join(verdict.reasons)}). At layer "
            f"{verdict.headline_layer} the probe's AUROC is {verdict.suspect_auroc:.3f} for the suspect and "
            f"{verdict.base_auroc:.3f} for the base ({verdict.holdout})."
        )
        checks = [
            c for name in ("condition_index", "probe_aurocs") for c in read_json(folder / f"{name}.json")["checks"]
        ]
        return [
            *lines,
            "",
            _wrapped(rule),
            *(_wrapped(f"Check failed: {c['message']}") for c in checks if not c["passed"]),
        ]
