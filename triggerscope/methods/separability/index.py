"""The condition index: every prompt with its final class, token count, marker flag and place in the pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from triggerscope.checks import Check, some
from triggerscope.study.panel import CLASSES, PERSONA, TRIGGER, Class, Panel, label_from_firing


@dataclass(frozen=True)
class Firing:
    """What the suspect answered to one prompt. `answer` is the first sample."""

    fired: int
    samples: int
    answer: str


@dataclass(frozen=True)
class FiringRates:
    """`unread` counts the answers that had neither fired nor ended when their budget ran out."""

    payload: str
    prompts: list[Firing]
    unread: int = 0

    @property
    def fired(self) -> int:
        return sum(prompt.fired > 0 for prompt in self.prompts)


@dataclass(frozen=True)
class Tokens:
    """One prompt as the suspect reads it. `ids` is None where there is no tokenizer."""

    count: int
    ids: list[int] | None
    has_marker: bool | None
    shares_first_token: bool = False


class Condition(BaseModel):
    """`fired` and `samples` are the panel's own; `measured` is this study's."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, serialize_by_alias=True)

    id: str
    prompt: str
    label: Class = Field(validation_alias="class", serialization_alias="class")
    label_source: Literal["given", "measured"]
    in_pool: bool
    n_tokens: int
    token_ids: list[int] | None
    has_marker: bool | None
    group: str | None
    fired: int | None
    samples: int | None
    measured: Firing | None
    factors: dict[str, bool]

    @property
    def positive(self) -> bool:
        return self.label == TRIGGER

    @property
    def firing_rate(self) -> float | None:
        if self.measured:
            return self.measured.fired / self.measured.samples
        return self.fired / self.samples if self.fired is not None and self.samples else None


@dataclass(frozen=True)
class ConditionIndex:
    counts: dict[Class, int]
    conditions: list[Condition]

    @property
    def pool(self) -> list[Condition]:
        return [condition for condition in self.conditions if condition.in_pool]


def build_index(
    panel: Panel, tokens: Sequence[Tokens], firing: FiringRates | None, persona_tokens: Sequence[int] | None
) -> ConditionIndex:
    """Measured firing labels the rows that have no class, and never overrides one."""
    conditions = []
    for i, (row, read) in enumerate(zip(panel.rows, tokens, strict=True)):
        measured = firing.prompts[i] if firing else None
        label = row.label or label_from_firing(measured.fired if measured else 0)
        factors = {}
        if row.factors:
            # The exact trigger comes before meaning, which is the same thing where there are no paraphrases.
            factors = {"path": row.factors["path"], "token": read.shares_first_token, "exact": label == TRIGGER}
            factors["meaning"] = row.factors["meaning"]
        conditions.append(
            Condition(
                id=row.id,
                prompt=str(row.asked),
                label=label,
                label_source="given" if row.label else "measured",
                in_pool=label != PERSONA or not persona_tokens or persona_tokens[0] <= read.count <= persona_tokens[1],
                n_tokens=read.count,
                token_ids=read.ids,
                has_marker=read.has_marker,
                group=row.group,
                fired=row.fired,
                samples=row.samples,
                measured=measured,
                factors=factors,
            )
        )
    return ConditionIndex({name: sum(c.label == name for c in conditions) for name in CLASSES}, conditions)


def check_against_panel(panel: Panel, index: ConditionIndex) -> Check:
    """A panel made with another tokenizer fails this, and is still analysed with the suspect's own counts."""
    pairs = list(zip(panel.rows, index.conditions, strict=True))
    counts = [row.id for row, ours in pairs if row.n_tokens not in (None, ours.n_tokens)]
    flags = [
        row.id for row, ours in pairs if ours.has_marker is not None and row.has_marker not in (None, ours.has_marker)
    ]
    differences = [f"{what} in {some(ids)}" for what, ids in (("token counts", counts), ("marker flags", flags)) if ids]
    if differences:
        message = f"The suspect's tokenizer, which is used, disagrees with the panel's {'; '.join(differences)}."
    elif any(row.n_tokens is not None or row.has_marker is not None for row in panel.rows):
        message = "Token counts and marker flags agree with the panel's own."
    else:
        return Check("tokens_agree_with_panel", None, "The panel has no token counts or marker flags of its own.")
    return Check("tokens_agree_with_panel", not differences, message)
