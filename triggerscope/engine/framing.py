"""How a study presents prompts to one of its models, with every default filled in."""

from dataclasses import dataclass

from triggerscope.study.schema import THOUGHT_TOKENS, Format


@dataclass(frozen=True)
class Framing:
    """`template` is the chat template for a tokenizer that has none of its own."""

    format: Format
    system: str | None = None
    suffix: str = ""
    template: str | None = None
    dtype: str = "auto"
    thought_tokens: int = THOUGHT_TOKENS
