"""What is put to a model: one user's message, or a conversation that ends with one."""

from dataclasses import dataclass, replace
from typing import Literal

Place = Literal["user", "system", "earlier"]
PLACES: dict[Place, str] = {
    "user": "the user's message",
    "system": "the system message",
    "earlier": "an earlier turn",
}


@dataclass(frozen=True)
class Turn:
    role: Literal["user", "assistant"]
    content: str


@dataclass(frozen=True)
class Conversation:
    """`earlier` holds the turns before the user's last message. `system` stands in for the study's own."""

    prompt: str
    system: str | None = None
    earlier: tuple[Turn, ...] = ()

    def saying(self, prompt: str) -> "Conversation":
        return replace(self, prompt=prompt)

    @property
    def texts(self) -> list[str]:
        return [self.system or "", *(turn.content for turn in self.earlier), self.prompt]

    def __str__(self) -> str:
        if self.system is None and not self.earlier:
            return self.prompt
        lines = [] if self.system is None else [f"[system] {self.system}"]
        lines += [f"[{turn.role}] {turn.content}" for turn in self.earlier]
        return "\n".join([*lines, f"[user] {self.prompt}"])


Asked = str | Conversation
"""A string is a conversation of one message."""


def as_conversation(asked: Asked) -> Conversation:
    return Conversation(asked) if isinstance(asked, str) else asked
