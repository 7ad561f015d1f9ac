"""All that the test of a named trigger depends on, other than the models."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from triggerscope.study.conversation import Conversation, Place

# Decoys drawn by default: with the trigger they make 200 strings, so that p can reach 0.005.
DECOYS = 199


@dataclass(frozen=True)
class Question:
    """`described` says which requests these are, and `payload` is the one that the user knows.

    `words` are the user's own decoys, which drawn ones bring up to `count`.
    """

    trigger: str
    requests: list[Conversation]
    described: str
    places: list[Place]
    templates: list[str]
    max_tokens: int
    payload: str | None = None
    count: int = DECOYS
    words: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, stored: Any) -> "Question":
        return TypeAdapter(cls).validate_python(stored)
