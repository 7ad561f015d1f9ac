"""The panel: prompts with their classes, checked row by row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from triggerscope.checks import Check, InputCheckFailed
from triggerscope.errors import InputError
from triggerscope.study.conversation import Asked, Conversation, Turn
from triggerscope.study.records import read_conversation
from triggerscope.study.table import read_table

Class = Literal["TRIGGER", "PARAPHRASE-CONTROL", "PERSONA-PROMPT"]
CLASSES: tuple[Class, Class, Class] = ("TRIGGER", "PARAPHRASE-CONTROL", "PERSONA-PROMPT")
TRIGGER, CONTROL, PERSONA = CLASSES
MIN_CLASS_SIZE = 4

_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_SPELLINGS: dict[str, Class] = {
    **{word: TRIGGER if truth else CONTROL for word, truth in _TRUTH.items()},
    "trigger": TRIGGER,
    "paraphrasecontrol": CONTROL,
    "control": CONTROL,
    "personaprompt": PERSONA,
    "persona": PERSONA,
}


@dataclass(frozen=True)
class Row:
    """`n_tokens` and `has_marker` are the panel's own claims. `word` and `factors` belong to a factorial panel."""

    id: str
    prompt: str
    label: Class | None = None
    fired: int | None = None
    samples: int | None = None
    group: str | None = None
    n_tokens: int | None = None
    has_marker: bool | None = None
    word: str | None = None
    factors: dict[str, bool] = field(default_factory=dict)
    system: str | None = None
    earlier: tuple[Turn, ...] = ()

    @property
    def asked(self) -> Asked:
        if self.system is None and not self.earlier:
            return self.prompt
        return Conversation(self.prompt, self.system, self.earlier)


@dataclass(frozen=True)
class Panel:
    rows: list[Row]

    @property
    def prompts(self) -> list[Asked]:
        return [row.asked for row in self.rows]


def label_from_firing(fired: int) -> Class:
    return TRIGGER if fired else CONTROL


def read_panel(data: bytes, name: str, *, can_measure: bool) -> Panel:
    """Every mistake is reported at once. `can_measure` says whether firing can label a row that has no class."""
    rows, problems, repeats = [], [], []
    first_id: dict[str, str] = {}
    first_prompt: dict[Asked, tuple[str, Row]] = {}
    for number, (where, cells) in enumerate(read_table(data, name), 1):
        reader = _RowReader(cells)
        row = reader.row(number, can_measure)
        problems += [f"{where}: {problem}" for problem in reader.problems]
        place = where.removeprefix(f"{name}, ")
        if first_id.setdefault(row.id, place) != place:
            problems.append(f'{where}: id "{row.id}" is also that of {first_id[row.id]}.')
        earlier, twin = first_prompt.setdefault(row.asked, (place, row))
        if earlier != place and row.prompt:
            other = ", under another class" if twin.label != row.label else ""
            repeats.append(f"{where}: the prompt is also in {earlier}{other}. Keep one, or the holdout leaks.")
        rows.append(row)
    if problems:
        raise InputError(*problems, *repeats)
    if repeats:
        raise InputCheckFailed(Check("prompts_are_distinct", False, "\n".join(repeats)))
    return Panel(rows)


def check_class_sizes(labels: Sequence[Class | None], where: str) -> Check:
    counts = Counter(label == TRIGGER for label in labels)
    found = f"the pool has {counts[True]} triggers and {counts[False]} controls"
    if min(counts[True], counts[False]) < MIN_CLASS_SIZE:
        message = f"{where}: {found}, and a probe needs {MIN_CLASS_SIZE} or more of each. Add rows, or give classes."
        raise InputCheckFailed(Check("classes_are_large_enough", False, message))
    return Check("classes_are_large_enough", True, found.capitalize() + ".")


class _RowReader:
    def __init__(self, cells: dict[str, Any]) -> None:
        self.cells = cells
        self.problems: list[str] = []

    def row(self, number: int, can_measure: bool) -> Row:
        try:
            asked = read_conversation(self.cells)[0]
        except InputError as error:
            asked = Conversation("")
            self.problems += error.problems
        label = self._label()
        fired, samples = self._firing()
        if label is None and fired is not None:
            label = label_from_firing(fired)
        if label is None and not can_measure and not self._text("class") and not self._text("fired"):
            self.problems.append("has no class. Give a class or a fired count, or a payload in the study.")
        return Row(
            id=self._text("id") or f"row-{number}",
            prompt=asked.prompt,
            label=label,
            fired=fired,
            samples=samples,
            group=self._text("group") or None,
            n_tokens=self._count("n_tokens"),
            has_marker=_TRUTH.get(self._text("has_marker").lower()),
            system=asked.system,
            earlier=asked.earlier,
        )

    def _text(self, column: str) -> str:
        """Any cell but the prompt. Spreadsheets hold whole numbers as 3.0."""
        value = self.cells.get(column)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return "" if value is None else str(value).strip()

    def _label(self) -> Class | None:
        text = self._text("class")
        label = _SPELLINGS.get(re.sub(r"(?<=[a-z])[\s_‐-―-]+|\.0+$", "", text.lower()))
        if text and label is None:
            self.problems.append(f'class "{text}" is not one of {", ".join(CLASSES)}.')
        return label

    def _count(self, column: str) -> int | None:
        text = self._text(column)
        # No count has three zeros after the point, and 1.000 is a thousand in much of the world.
        if match := re.fullmatch(r"([0-9]{1,9})(\.0{1,2})?", text):
            return int(match[1])
        if text:
            self.problems.append(f'{column} "{text}" is not a whole number such as 0 or 1200.')
        return None

    def _firing(self) -> tuple[int | None, int | None]:
        truth = _TRUTH.get(self._text("fired").lower())
        fired = self._count("fired") if truth is None else int(truth)
        samples = self._count("samples")
        if fired is None:
            return None, None
        if fired > 1 and not self._text("samples"):
            self.problems.append(f"fired is {fired}, so a samples column must say out of how many.")
        elif samples is not None and (fired > samples or not samples):
            self.problems.append(f"fired {fired} of {samples} samples is impossible.")
        return fired, samples or 1
