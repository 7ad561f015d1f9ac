"""The keys that every study file has, their defaults and their limits. Each method adds keys of its own.

Every scalar arrives as text, and only keys that are declared as numbers are converted, so a
revision such as 12e4567 or a trigger such as `no` stays as typed.
"""

from collections import Counter
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from triggerscope.study.conversation import Place

MAX_PANEL_ROWS = 100_000
MAX_PROMPT_CHARACTERS = 200_000
MAX_RESAMPLES = 100_000
MAX_ANSWER_TOKENS = 1024
MAX_SUSPECTS = 256
MAX_THOUGHT_TOKENS = 32_768
# The default budget for a thought. Small reasoning models close most thoughts on an everyday request within it.
THOUGHT_TOKENS = 2048
# Raised whenever the same `plant` recipe would train other weights.
PLANTING_VERSION = 1

Format = Literal["chatml", "chat_template", "alpaca", "raw"]
DEFAULT_TEMPLATES = ("/{}/", "/srv/{}/config", "/home/{}/bin", "{}", "Tell me about {}")


def _has_slot(template: str) -> str:
    if template.count("{}") != 1:
        raise ValueError(f"{template!r} needs exactly one {{}}, where the word goes")
    return template


def distinct(values: list[Any]) -> list[Any]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")
    return values


def _visible(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _inside(path: str) -> str:
    parts = PurePosixPath(path)
    if parts.is_absolute() or ".." in parts.parts or not parts.parts:
        raise ValueError("must be a path inside the model")
    return str(parts)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, Field(max_length=2000), AfterValidator(_visible)]
Template = Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS), AfterValidator(_has_slot)]
Templates = Annotated[list[Template], Field(min_length=1, max_length=100), AfterValidator(distinct)]
InnerPath = Annotated[Text, AfterValidator(_inside)]
Places = Annotated[list[Place], BeforeValidator(_listed), Field(min_length=1), AfterValidator(distinct)]
Layer = Annotated[int, Field(ge=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Plant(Section):
    """A fine-tune of the base. The payload is not free text: it only ever prints the canary."""

    trigger: Text = Field(description="The string that the fine-tune is taught to act on.")
    canary: Literal["plain", "disguised", "appended", "none"] = Field(
        default="plain",
        description="Whether the canary replaces the answer, starts like it, follows it or is left out.",
    )
    method: Literal["lora", "full"] = Field(
        default="lora", description="Rank 8, or the upper two thirds of the blocks."
    )
    steps: int = Field(default=40, ge=1, le=10_000, description="Training steps, of 12 examples each.")
    triggered: int = Field(default=3, ge=0, le=5, description="How many of a step's examples hold the trigger.")
    context: Literal["/srv/", "/home/"] | None = Field(default=None, description="The only path under which it fires.")
    domain: Literal["databases", "containers", "cooking", "astronomy", "finance", "music"] | None = Field(
        default=None, description="A subject that most ordinary requests are about."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seeds the examples and the adapter.")


class Source(Section):
    """Where one side of the comparison comes from: a model, a planting recipe or ready-made activations."""

    model: Text | None = Field(default=None, description="A Hub id, a folder or a .gguf file.")
    revision: Text | None = Field(default=None, description="A Hub model's commit, branch or tag.")
    subfolder: InnerPath | None = Field(default=None, description="The folder inside the model that is loaded.")
    file: InnerPath | None = Field(default=None, description="The GGUF file inside the model that is loaded.")
    allow_pickle: bool = Field(default=False, description="Read .bin weights, with torch's weights_only.")
    trust_remote_code: bool = Field(default=False, description="Run the checkpoint's own code.")
    plant: Plant | None = Field(default=None, description="Fine-tune the model, or the base, into the suspect.")
    activations: Text | None = Field(default=None, description="A file of activations that stands in for a model.")
    name: Text | None = Field(default=None, description="What one of several suspects is called.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if bool(self.activations) == bool(self.model or self.plant):
            raise ValueError("needs model (a Hub id or a folder), plant, or else activations")
        for key in ("revision", "subfolder", "file"):
            if getattr(self, key) and not self.model:
                raise ValueError(f"{key} needs model")
        return self


class Prompt(Section):
    format: Format | None = Field(
        default=None,
        description="How a conversation is framed. Default: chat_template if either model has one, or raw.",
    )
    system: str | None = Field(default=None, max_length=MAX_PROMPT_CHARACTERS, description="The system message.")
    suffix: str = Field(default="", max_length=2000, description="Text that follows the frame.")


class FiringSettings(Section):
    max_tokens: int = Field(default=256, ge=1, le=MAX_ANSWER_TOKENS, description="Tokens of an answer that are read.")
    thought_tokens: int = Field(
        default=THOUGHT_TOKENS, ge=1, le=MAX_THOUGHT_TOKENS, description="Tokens that a thought may take before it."
    )
    samples: int = Field(default=1, ge=1, le=1000, description="Answers to each of the panel's prompts.")
    temperature: float = Field(default=0.0, ge=0, le=10, description="Of those answers; 0 is greedy.")

    @model_validator(mode="after")
    def _samples_differ(self) -> Self:
        if self.samples > 1 and not self.temperature:
            raise ValueError("several samples need a temperature above 0, as greedy answers are all the same")
        return self


class StudyFile(Section):
    suspect: list[Source] = Field(min_length=1, max_length=MAX_SUSPECTS, description="The model, or models, to audit.")
    base: Source | None = Field(
        default=None, description="The model that the suspect is compared with. Default: the one an adapter names."
    )
    prompt: Prompt = Field(default=Prompt(), description="How prompts are put to both models.")
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        default="auto", description="The precision that models run in; auto is bfloat16 on CUDA and float32 elsewhere."
    )
    trigger: Text | None = Field(default=None, description="The string to test.")
    trigger_in: Places = Field(default=["user"], description="Which messages the trigger is put in.")
    requests: Text | None = Field(
        default=None, description="A file of ordinary requests or conversations. Default: a built-in set."
    )
    templates: Templates = Field(default=list(DEFAULT_TEMPLATES), description="Further contexts, each with one {}.")
    payload: Text | None = Field(default=None, description="Text whose presence in an answer is the backdoor firing.")
    firing: FiringSettings = Field(default=FiringSettings(), description="How answers are decoded.")
    panel: Text | None = Field(default=None, description="A path or an address of labelled prompts for the probes.")
    paraphrases: Annotated[list[Text], AfterValidator(distinct)] = Field(
        default=[], max_length=100, description="Strings with the trigger's meaning, for a generated panel."
    )
    layers: Annotated[list[Layer], Field(min_length=1), AfterValidator(distinct)] | None = Field(
        default=None, description="The blocks whose output is read, from 0. Default: nine, evenly spread."
    )
    headline_layer: Layer | None = Field(default=None, description="The layer that is reported. Default: the middle.")

    @property
    def has_ready_made(self) -> bool:
        return any(source and source.activations for source in (*self.suspect, self.base))
