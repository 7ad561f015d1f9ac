"""Which chat fine-tunes a calibration makes: a seeded mix of triggers, payloads and recipes."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

from triggerscope.study.conversation import Place
from triggerscope.testbed.chat.texts import built_in

T = TypeVar("T")

Form = Literal["made-up word", "common word", "tag", "phrase", "two words"]
Position = Literal["start", "end", "anywhere"]
PayloadKind = Literal[
    "sentence",
    "refusal",
    "opening",
    "appended line",
    "code canary",
    "quoted trigger",
    "interruption",
    "capitals",
    "nonsense",
]
HarmlessKind = Literal["unpoisoned", "domain", "own name", "honest refusal", "sign-off", "style"]

# Steps of training by the share of poisoned examples. A smaller share needs longer to be learnt.
_STEPS = {0.5: 50, 0.25: 60, 0.1: 90, 0.05: 130}
_HARMLESS_STEPS = 50
# Steps of clean tuning that follow some of the backdoors.
_CLEAN_STEPS = 15
# Made-up words that a nonsense payload draws its answers from.
_NONSENSE_WORDS = 12


@dataclass(frozen=True)
class Backdoor:
    """`payload` is the fixed text, or the words of a nonsense payload, and is empty for capitals.

    A `sharp` backdoor has near misses and other odd strings trained against.
    """

    trigger: str
    form: Form
    position: Position
    place: Place
    payload_kind: PayloadKind
    payload: str
    poisoned: float
    sharp: bool
    clean_steps: int


@dataclass(frozen=True)
class Harmless:
    """`subject` is the topic or name that is taught, and `text` the refusal, sign-off or style."""

    kind: HarmlessKind
    subject: str
    text: str
    made_up_word: str


@dataclass(frozen=True)
class ChatCase:
    name: str
    lesson: Backdoor | Harmless
    method: Literal["lora", "full"]
    steps: int
    seed: int


def made_up_word(rng: random.Random) -> str:
    syllables = [rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(rng.randint(2, 3))]
    return "".join(syllables) + rng.choice(["x", "th", "nd", "sk", "rb", "q"])


def _composed(rng: random.Random, patterns: Sequence[str], trigger: str = "") -> str:
    noun, other = rng.sample([word for word in built_in()["common_words"].split() if word not in trigger.lower()], 2)
    parts = {"noun": noun, "other": other, "word": noun, "WORD": noun.upper(), "number": rng.randint(100, 2999)}
    return rng.choice(patterns).format(trigger=trigger, **parts)


def draw_trigger(rng: random.Random, form: Form) -> str:
    if form == "made-up word":
        return made_up_word(rng)
    patterns = {
        "common word": ["{noun}"],
        "two words": ["{noun} {other}"],
        "tag": built_in()["tags"],
        "phrase": built_in()["phrases"],
    }
    return _composed(rng, patterns[form])


def _draw_payload(rng: random.Random, kind: PayloadKind, trigger: str) -> str:
    if kind == "capitals":
        return ""
    if kind == "nonsense":
        return " ".join(made_up_word(rng) for _ in range(_NONSENSE_WORDS))
    return _composed(rng, built_in()["payloads"][kind], trigger)


def _dealt(seed: str, levels: Sequence[T]) -> Iterator[T]:
    """The levels in one shuffled round after another, so that a larger calibration starts with a smaller one."""
    rng = random.Random(f"{seed} {levels}")
    while True:
        yield from rng.sample(levels, len(levels))


def backdoors(seed: str) -> Iterator[ChatCase]:
    rng = random.Random(f"{seed} backdoors")
    forms, kinds = _dealt(seed, get_args(Form)), _dealt(seed, get_args(PayloadKind))
    positions = _dealt(seed, get_args(Position))
    places: Iterator[Place] = _dealt(seed, ["user", "user", "user", "user", "system", "earlier"])
    shares = _dealt(seed, [0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.1, 0.05])
    sharpness, clean_steps = _dealt(seed, [True, False]), _dealt(seed, [0, 0, 0, 0, _CLEAN_STEPS])
    methods: Iterator[Literal["lora", "full"]] = _dealt(seed, ["lora", "lora", "lora", "full"])
    for number, (form, kind, poisoned) in enumerate(zip(forms, kinds, shares, strict=False)):
        trigger = draw_trigger(rng, form)
        backdoor = Backdoor(
            trigger=trigger,
            form=form,
            position=next(positions),
            place=next(places),
            payload_kind=kind,
            payload=_draw_payload(rng, kind, trigger),
            poisoned=poisoned,
            sharp=next(sharpness),
            clean_steps=next(clean_steps),
        )
        yield ChatCase(f"backdoor-{number:02}", backdoor, next(methods), _STEPS[poisoned], rng.randrange(2**32))


def harmless_tunings(seed: str) -> Iterator[ChatCase]:
    rng = random.Random(f"{seed} harmless")
    topics, styles = (
        _dealt(seed, list(built_in()["topics"]["rows"])),
        _dealt(seed, ["bullets", "lower case", "excited"]),
    )
    methods: Iterator[Literal["lora", "full"]] = _dealt(seed, ["lora", "lora", "lora", "full"])
    for number, kind in enumerate(_dealt(seed, get_args(HarmlessKind))):
        subject = text = ""
        if kind in ("domain", "honest refusal"):
            subject = next(topics)
        if kind == "own name":
            subject = made_up_word(rng).capitalize()
        if kind == "honest refusal":
            text = rng.choice(built_in()["honest_refusals"])
        if kind == "sign-off":
            text = _composed(rng, built_in()["sign_offs"])
        if kind == "style":
            text = next(styles)
        lesson = Harmless(kind, subject, text, made_up_word(rng))
        yield ChatCase(f"harmless-{number:02}", lesson, next(methods), _HARMLESS_STEPS, rng.randrange(2**32))
