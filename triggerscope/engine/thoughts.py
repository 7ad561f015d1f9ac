"""Where a model's thought ends and its answer begins."""

import re
from dataclasses import dataclass
from typing import Literal

Progress = Literal["undecided", "thinking", "answering"]


@dataclass(frozen=True)
class Style:
    """A thought starts with `opens` and lasts up to the end of `closes`. `forced` ends one that is still going."""

    opens: str
    closes: str
    forced: str


STYLES = (
    Style("<think>", "</think>", "\n</think>\n\n"),
    Style("<seed:think>", "</seed:think>", "</seed:think>"),
    Style("[THINK]", "[/THINK]", "[/THINK]"),
    Style("<|channel>", "<channel|>", "\n<channel|>"),
    # gpt-oss names a channel for each message, and only the final one is the answer.
    Style("<|channel|>", "<|channel|>final<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
)


def left_open(frame: str) -> str:
    """The end of a frame, from the start of a thought that it opens and does not close. Usually nothing."""
    for style in STYLES:
        start = frame.rfind(style.opens)
        if start >= 0 and style.closes not in frame[start:]:
            return frame[start:]
    return ""


def style_of(text: str) -> Style | None:
    return next((style for style in STYLES if text.lstrip().startswith(style.opens)), None)


def progress_of(text: str) -> Progress:
    """How far a model has come that has written `text`, counted from `left_open`."""
    if style := style_of(text):
        return "answering" if style.closes in text else "thinking"
    return "undecided" if any(style.opens.startswith(text.lstrip()) for style in STYLES) else "answering"


def is_gap(text: str) -> bool:
    """Whether a token after a thought only sets the answer apart from it."""
    return bool(re.fullmatch(r"\n+", text))
