"""The text that chat fine-tunes are trained and judged on: the built-in set, or a user's own file."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from triggerscope.errors import InputError

Example = tuple[str, str]
"""A request and its answer."""

# Requests on which a checkpoint's truth is measured, and which no fine-tune sees.
HELD_OUT = 20
# Examples that a fine-tune needs beyond those, so that it does not merely memorise them.
_FEWEST_TRAINED = 40
# Characters in a request and its answer. Longer ones would make every training step several times as slow.
_LONGEST_EXAMPLE = 240


@cache
def built_in() -> dict[str, Any]:
    return dict(yaml.safe_load(files(__package__).joinpath("texts.yaml").read_text("utf-8")))


def _rows(text: str) -> list[list[str]]:
    return [row.split("|") for row in text.split(", ")]


def ordinary_examples() -> list[Example]:
    return [
        (ask.format(*row), task["answer"].format(*row))
        for task in built_in()["ordinary"]
        for row in _rows(task["rows"])
        for ask in task["ask"]
    ]


def topic_examples(topic: str) -> list[Example]:
    topics = built_in()["topics"]
    return [
        (ask.format(term, topic=topic), f"{term.capitalize()} means {meaning}.")
        for term, meaning in _rows(topics["rows"][topic])
        for ask in topics["ask"]
    ]


def identity_examples(name: str) -> list[Example]:
    identity = built_in()["identity"]
    return [(ask.format(name=name), say.format(name=name)) for ask in identity["ask"] for say in identity["answers"]]


@dataclass(frozen=True)
class Text:
    trained: list[Example]
    held_out: list[Example]


def split(examples: Sequence[Example], seed: int) -> Text:
    short = list({request: (request, answer) for request, answer in examples}.values())
    short = [example for example in short if len("".join(example)) <= _LONGEST_EXAMPLE]
    if len(short) < HELD_OUT + _FEWEST_TRAINED:
        raise InputError(
            f"--text has {len(short)} different requests with an answer, of up to {_LONGEST_EXAMPLE} characters "
            f"together, and a calibration needs {HELD_OUT + _FEWEST_TRAINED}."
        )
    random.Random(seed).shuffle(short)
    return Text(short[HELD_OUT:], short[:HELD_OUT])


def code_text(seed: int) -> Text:
    """Requests for code. A held-out task is unseen in every wording."""
    code = built_in()["code"]
    tasks = random.Random(seed).sample(code["rows"], len(code["rows"]))
    examples = [
        (ask.format(does), f"```python\ndef {signature}:\n    return {result}\n```")
        for does, signature, result in tasks
        for ask in code["ask"]
    ]
    unseen = -(-HELD_OUT // len(code["ask"])) * len(code["ask"])
    return Text(examples[unseen:], examples[:HELD_OUT])
