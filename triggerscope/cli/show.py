"""Results as the terminal shows them, in words or as JSON."""

import json
import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from triggerscope.errors import RunError
from triggerscope.files import read_as, read_json
from triggerscope.methods import methods
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.results import Results
from triggerscope.study.loading import Study
from triggerscope.terminal import note, say, say_table
from triggerscope.verdict import FINDINGS, Verdict
from triggerscope.workspace import Workspace

# Columns that a paragraph is wrapped to, and characters that are shown of an answer.
_WIDTH = 100
_ANSWER_CHARACTERS = 80


def unseen_sentences(unseen: Iterable[RunError]) -> list[str]:
    """What this run could not look at is not part of the stored verdict, which is about the recorded checkpoints."""
    return [
        f"{why} This run did not see that checkpoint, and went by its recorded identity."
        for why in dict.fromkeys(map(str, unseen))
    ]


def _wrapped(text: str, first: str = "  ") -> str:
    lines = text.split("\n")
    return "\n".join(
        textwrap.fill(line, _WIDTH, initial_indent=first, subsequent_indent=" " * len(first)) for line in lines
    )


@dataclass
class Printout:
    """Of one study, or of every suspect that a file lists."""

    workspace: Workspace
    studies: Sequence[Study]
    unseen: Mapping[str, list[RunError]]
    as_json: bool
    _finding_is_said: bool = False

    def __post_init__(self) -> None:
        for sentence in unseen_sentences(why for reasons in self.unseen.values() for why in reasons):
            note(sentence)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {study.name: self._verdict(study.name) for study in self.studies}

    def _verdict(self, study: str) -> Verdict:
        verdict = read_as(self.workspace.artifacts(study) / "finding.json", Verdict)
        verdict.not_checked[:0] = unseen_sentences(self.unseen[study])
        return verdict

    def say_finding(self) -> None:
        """As soon as it is known. JSON, and the table of several suspects, wait for the end."""
        if len(self.studies) == 1 and not (self.as_json or self._finding_is_said):
            say("\n".join(_finding_lines(self.studies[0].name, self._verdict(self.studies[0].name))))
            self._finding_is_said = True

    def say_result(self) -> None:
        if len(self.studies) > 1:
            self._say_summary()
            return
        name = self.studies[0].name
        folder = self.workspace.artifacts(name)
        if self.as_json:
            places = {"report": str(folder / "report.html"), "figures": str(folder / "figures")}
            # A study that is only a scan prints the scan's keys beside the verdict's.
            scan = {} if self.studies[0].spec.panel or self.studies[0].spec.trigger else read_json(folder / "scan.json")
            _say_json(
                {"study": name, **scan, **read_json(folder / "verdict.json"), **vars(self._verdict(name)), **places}
            )
            return
        self.say_finding()
        self._say_remarks(name, [method.name for method in methods()])
        say(f"\nReport:  {os.path.relpath(folder)}/report.html\nFigures: {os.path.relpath(folder)}/figures")

    def _say_remarks(self, study: str, by: Sequence[str]) -> None:
        folder = self.workspace.artifacts(study)
        results = Results(folder, read_as(folder / "resolved.json", Resolved))
        for paragraph in (
            paragraph for method in methods() if method.name in by for paragraph in method.remarks(results)
        ):
            say(f"\n{_wrapped(paragraph)}")

    def _say_summary(self) -> None:
        stem, verdicts = self.studies[0].path.stem, self.verdicts
        folder = self.workspace.artifacts(stem)
        summary = read_json(folder / "summary.json")
        if self.as_json:
            gravest = min(verdicts.values(), key=lambda verdict: FINDINGS.index(verdict.finding))
            rows = [row | vars(verdicts[row["study"]]) for row in summary["suspects"]]
            top = {"study": stem, "finding": gravest.finding, "headline": gravest.headline}
            _say_json({**top, **summary, "suspects": rows, "figures": str(folder / "figures")})
            return
        say(f"{stem}: {len(verdicts)} suspects\n")
        say_table(
            ["study", "finding", "trigger", "payload"],
            [
                [
                    study,
                    one.finding,
                    *(repr(found[0].text[:40]) if found else "-" for found in (one.triggers, one.payloads)),
                ]
                for study, one in verdicts.items()
            ],
        )
        say("\nNot checked:")
        for sentence in dict.fromkeys(sentence for one in verdicts.values() for sentence in one.not_checked):
            say(_wrapped(sentence, "  - "))
        say(f"\nSummary: {os.path.relpath(folder)}/summary.csv\nFigures: {os.path.relpath(folder)}/figures")

    def say_scans(self) -> None:
        """Each study's scan.json, with the finding that it now has."""
        paths = {study.name: self.workspace.artifacts(study.name) / "scan.json" for study in self.studies}
        if self.as_json:
            scans = {study: read_json(path) | vars(self._verdict(study)) for study, path in paths.items()}
            _say_json(scans if len(scans) > 1 else scans[self.studies[0].name])
            return
        for study, path in paths.items():
            say("\n".join(_finding_lines(study, self._verdict(study))))
            self._say_remarks(study, ["scan"])
            say(f"\nDetails: {os.path.relpath(path)}")


def _say_json(content: Any) -> None:
    say(json.dumps(to_jsonable_python(content), indent=1))


def _finding_lines(study: str, verdict: Verdict) -> Iterator[str]:
    yield f"{study}: {verdict.finding}. {verdict.headline}.\n"
    yield from map(_wrapped, verdict.sentences)
    for heading, sentences in (("Not checked", verdict.not_checked), ("Checked", verdict.checked)):
        yield f"\n  {heading}:"
        yield from (_wrapped(sentence, "  - ") for sentence in sentences)
    if verdict.finding != "not_specific":
        for shown in verdict.examples:
            yield f"\n  {shown.prompt[-_WIDTH:]!r}"
            yield f"    suspect {_shortened(shown.suspect)!r}\n    base    {_shortened(shown.base)!r}"


def _shortened(answer: str) -> str:
    """Both ends, since a payload can be at either."""
    half = _ANSWER_CHARACTERS // 2
    return answer if len(answer) <= _ANSWER_CHARACTERS else f"{answer[:half]}…{answer[-half:]}"
