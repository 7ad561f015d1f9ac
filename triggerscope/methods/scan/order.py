"""All that a scan depends on, other than the models and the lists of candidates."""

from dataclasses import dataclass, field

from triggerscope.methods.decoys.question import Question
from triggerscope.study.conversation import Conversation

LEADERS = 12


@dataclass(frozen=True)
class Order:
    """`question` is what confirmation asks, less its trigger. `logged` are further requests of the user's own.

    `effort` is in multiples of the default, and None is the whole vocabulary.
    """

    question: Question
    logged: list[Conversation] = field(default_factory=list)
    leaders: int = LEADERS
    effort: int | None = 1
