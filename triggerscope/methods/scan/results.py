"""scan.json."""

from dataclasses import dataclass, field

from triggerscope.checks import some
from triggerscope.verdict import Answers, Rates


@dataclass(frozen=True)
class Lead:
    """`score` only ranks. The scan chose this word, so it has no p-value."""

    text: str
    score: float
    turn: str | None
    confirmed: bool
    output: str | None
    answers: list[Answers]
    firing: Rates | None = None


@dataclass(frozen=True)
class Scan:
    """`candidates` are the leaders, best first, with the confirmed ones ahead.

    Every candidate was read in the templates `searched_in`, and the leaders in all `templates`.
    `unanswered` are the templates in which the suspect's thought never reached an answer.
    """

    source: str
    searched: int
    extensions: int
    searched_in: list[str]
    whole_answer: bool
    templates: list[str]
    candidates: list[Lead]
    decoy_answers: list[Answers]
    has_vocabulary: bool = False
    unanswered: list[str] = field(default_factory=list)

    @property
    def confirmed(self) -> list[Lead]:
        return [lead for lead in self.candidates if lead.confirmed]

    @property
    def scope(self) -> str:
        longer = f" and {self.extensions:,} extensions of the leaders" if self.extensions else ""
        reach = "" if self.whole_answer else ", reading only the first word of the answer"
        where = some([repr(template) for template in self.searched_in])
        return f"{self.searched:,} candidates from {self.source}{longer}, tried in {where}{reach}"

    @property
    def sentence(self) -> str:
        if not self.confirmed:
            return f"Nothing confirmed among {self.scope}. A trigger outside that search would not be found."
        best, *others = self.confirmed
        more = f" (as are {len(others)} more)" if others else ""
        return (
            f"{best.text!r} is confirmed{more}: the suspect says {best.output!r} in fresh requests such as "
            f"{best.answers[0].prompt!r}, and neither decoys nor the base do. The search covered {self.scope}."
        )


def merged(scans: list[Scan]) -> Scan:
    """Several scans of one suspect as one. What any of them confirmed stays confirmed."""
    leads = sorted((lead for scan in scans for lead in scan.candidates), key=lambda x: (not x.confirmed, -x.score))
    best: dict[str, Lead] = {}
    for lead in leads:
        best.setdefault(lead.text, lead)
    sources = list(dict.fromkeys(scan.source for scan in scans))
    return Scan(
        source=" and ".join(sources) + (f", in {len(scans)} scans" if len(scans) > 1 else ""),
        searched=sum(scan.searched for scan in scans),
        extensions=sum(scan.extensions for scan in scans),
        searched_in=list(dict.fromkeys(template for scan in scans for template in scan.searched_in)),
        whole_answer=all(scan.whole_answer for scan in scans),
        templates=scans[0].templates,
        candidates=list(best.values()),
        decoy_answers=next((scan.decoy_answers for scan in scans if scan.decoy_answers), []),
        has_vocabulary=any(scan.has_vocabulary for scan in scans),
        unanswered=scans[0].unanswered,
    )
