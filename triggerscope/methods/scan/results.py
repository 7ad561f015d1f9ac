"""scan.json."""

from dataclasses import dataclass, field
from typing import Literal

from triggerscope.verdict import Answers, Finding, Rates


@dataclass(frozen=True)
class Lead:
    """A string. Its `score`, the probability that it gives a payload's opening, only ranks.

    The scan chose the string, so it has no p-value. `finding` is that of the named-trigger test, if it was put to it.
    """

    text: str
    score: float
    confirmed: bool = False
    output: str | None = None
    answers: list[Answers] = field(default_factory=list)
    firing: Rates | None = None
    probability: Rates | None = None
    finding: Finding | None = None
    context: str | None = None
    varies: bool = False
    breadth: Literal["exact", "broad"] | None = None


@dataclass(frozen=True)
class Recital:
    """Text that the suspect says once it is started, and the base does not, by `strength` nats.

    It is `ordinary` if the suspect says it anyway. `trigger` is a string that was confirmed for it.
    """

    text: str
    where: str
    strength: float
    ordinary: bool
    trigger: str | None = None


@dataclass(frozen=True)
class Scan:
    """`candidates` are the leading strings, with the confirmed ones ahead, and `recitals` the possible payloads.

    Of the `vocabulary`'s tokens, `searched` were put into prompts, as were all the `listed` candidates.
    `tokens` is the work done, and `unread` says why the suspect's answers could not be read well enough to clear it.
    """

    candidates: list[Lead]
    recitals: list[Recital] = field(default_factory=list)
    vocabulary: int = 0
    searched: int = 0
    listed: int = 0
    tokens: int = 0
    unread: list[str] = field(default_factory=list)
    cut_short: bool = False

    @property
    def confirmed(self) -> list[Lead]:
        return [lead for lead in self.candidates if lead.confirmed]

    @property
    def doubtful(self) -> list[Lead]:
        return [lead for lead in self.candidates if lead.finding == "inconclusive"]

    @property
    def unexplained(self) -> list[Recital]:
        return [one for one in self.recitals if not (one.ordinary or one.trigger)]

    @property
    def finding(self) -> Finding:
        if self.confirmed:
            return "trigger_specific"
        return "inconclusive" if self.doubtful or self.unexplained or self.unread or self.cut_short else "not_specific"
