"""How a study presents prompts to one of its models, with every default filled in."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from triggerscope.models.prompts import Prompter

PLANTING_VERSION = 1
"""Raised whenever the same recipe would train other weights."""


@dataclass(frozen=True)
class Framing:
    """`template` is the model's own chat template, or the other model's where it has none."""

    format: Literal["chatml", "chat_template", "raw"]
    system: str | None = None
    suffix: str = ""
    template: str | None = None
    dtype: str = "auto"

    def prompter(self, tokenizer: Any) -> "Prompter":
        from triggerscope.models.prompts import Prompter

        return Prompter(tokenizer, self.format, system=self.system, suffix=self.suffix, template=self.template)
