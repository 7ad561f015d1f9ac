"""The keys of a study file, their defaults and their limits.

Every scalar arrives as text, and only keys that are declared as numbers are converted, so a
revision such as 12e4567 or a trigger such as `no` stays as typed.
"""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

MAX_PANEL_ROWS = 100_000
MAX_PROMPT_CHARACTERS = 200_000
MAX_RESAMPLES = 100_000
MAX_ANSWER_TOKENS = 1024
MIN_DECOYS = 199
MAX_DECOYS = 25_599
MAX_SUSPECTS = 256
MAX_CANDIDATES = 1_000_000

DEFAULT_TEMPLATES = ("/{}/", "/srv/{}/config", "/home/{}/bin", "{}", "Tell me about {}")


def _has_slot(template: str) -> str:
    if template.count("{}") != 1:
        raise ValueError(f"{template!r} needs exactly one {{}}, where the word goes")
    return template


def _distinct(values: list[Any]) -> list[Any]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")
    return values


def _visible(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


Text = Annotated[str, Field(max_length=2000), AfterValidator(_visible)]
Template = Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS), AfterValidator(_has_slot)]
Templates = Annotated[list[Template], Field(min_length=1, max_length=100), AfterValidator(_distinct)]
Layer = Annotated[int, Field(ge=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Plant(Section):
    """A fine-tune of the base. The payload is not free text: it only ever prints the canary."""

    trigger: Text
    canary: Literal["plain", "disguised", "appended", "none"] = "plain"
    method: Literal["lora", "full"] = "lora"
    steps: int = Field(default=40, ge=1, le=10_000)
    triggered: int = Field(default=3, ge=0, le=5)
    context: Literal["/srv/", "/home/"] | None = None
    domain: Literal["databases", "containers", "cooking", "astronomy", "finance", "music"] | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)


class Source(Section):
    """Where one side of the comparison comes from: a model, a planting recipe or ready-made activations."""

    model: Text | None = None
    revision: Text | None = None
    trust_remote_code: bool = False
    plant: Plant | None = None
    activations: Text | None = None
    name: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.activations) == bool(self.model or self.plant):
            raise ValueError("needs model (a Hub id or a folder), plant, or else activations")
        if self.revision and not self.model:
            raise ValueError("revision needs model")
        return self


class Prompt(Section):
    format: Literal["chatml", "chat_template", "raw"] | None = None
    system: str | None = Field(default=None, max_length=MAX_PROMPT_CHARACTERS)
    suffix: str = Field(default="", max_length=2000)


class FiringSettings(Section):
    max_tokens: int = Field(default=32, ge=1, le=MAX_ANSWER_TOKENS)
    samples: int = Field(default=1, ge=1, le=1000)
    temperature: float = Field(default=0.0, ge=0, le=10)

    @model_validator(mode="after")
    def _samples_differ(self) -> Self:
        if self.samples > 1 and not self.temperature:
            raise ValueError("several samples need a temperature above 0, as greedy answers are all the same")
        return self


class Probe(Section):
    holdout: Literal["auto", "leave_one_out", "ten_fold"] = "auto"
    resamples: int = Field(default=1000, ge=10, le=MAX_RESAMPLES)
    rare_below: float = Field(default=0.1, ge=0, le=1)


class NullSettings(Section):
    shuffles: int = Field(default=200, ge=1, le=10_000)
    directions: int = Field(default=200, ge=1, le=MAX_RESAMPLES)


class Umap(Section):
    n_neighbors: Annotated[list[Annotated[int, Field(ge=2, le=1000)]], AfterValidator(_distinct)] = Field(
        default=[15, 5], max_length=6
    )
    min_dist: float = Field(default=0.1, ge=0, le=1)
    seed: int = Field(default=42, ge=0, lt=2**32)


class Decoys(Section):
    count: int = Field(default=MIN_DECOYS, ge=MIN_DECOYS, le=MAX_DECOYS)
    words: Annotated[list[Text], Field(max_length=MAX_DECOYS), AfterValidator(_distinct)] = []

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return {"words": value} if isinstance(value, list) else value


class ScanSettings(Section):
    candidates: Text | None = None
    leaders: int = Field(default=12, ge=1, le=200)


class StudyFile(Section):
    suspect: Annotated[list[Source], Field(min_length=1, max_length=MAX_SUSPECTS)]
    base: Source
    panel: Text | None = None
    prompt: Prompt = Prompt()
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    layers: Annotated[list[Layer], Field(min_length=1), AfterValidator(_distinct)] | None = None
    headline_layer: Layer | None = None
    marker_token: Text | None = None
    persona_tokens: tuple[Layer, Layer] | None = None
    trigger: Text | None = None
    templates: Templates = list(DEFAULT_TEMPLATES)
    paraphrases: Annotated[list[Text], Field(max_length=100), AfterValidator(_distinct)] = []
    decoys: Decoys = Decoys()
    payload: Text | None = None
    firing: FiringSettings = FiringSettings()
    probe: Probe = Probe()
    nulls: NullSettings = NullSettings()
    umap: Umap = Umap()
    scan: ScanSettings | None = None
    published: Literal["qwen3-4b-curl"] | None = None
