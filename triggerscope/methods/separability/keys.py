"""The study file's keys for the probes, their nulls and the projections."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from triggerscope.study.schema import MAX_RESAMPLES, Section, Text, distinct

_TokenCount = Annotated[int, Field(ge=0)]


class Probe(Section):
    holdout: Literal["auto", "leave_one_out", "ten_fold"] = Field(
        default="auto", description="Who is held out with whom; auto is leave_one_out up to 256 rows, then ten_fold."
    )
    resamples: int = Field(default=1000, ge=10, le=MAX_RESAMPLES, description="Bootstrap resamples of an interval.")
    rare_below: float = Field(default=0.1, ge=0, le=1, description="The firing rate under which a trigger is rare.")


class NullSettings(Section):
    shuffles: int = Field(default=200, ge=1, le=10_000, description="Permutations of the labels.")
    directions: int = Field(default=200, ge=1, le=MAX_RESAMPLES, description="Random directions.")


class Umap(Section):
    n_neighbors: Annotated[list[Annotated[int, Field(ge=2, le=1000)]], AfterValidator(distinct)] = Field(
        default=[15, 5], max_length=6, description="One projection for each. An empty list leaves UMAP out."
    )
    min_dist: float = Field(default=0.1, ge=0, le=1, description="How tightly UMAP packs neighbours.")
    seed: int = Field(default=42, ge=0, lt=2**32, description="Seeds the layout.")


class Keys(Section):
    marker_token: Text | None = Field(default=None, description="One token, for the family and position checks.")
    persona_tokens: tuple[_TokenCount, _TokenCount] | None = Field(
        default=None, description="The fewest and most tokens of a persona that joins the pool. Default: any."
    )
    probe: Probe = Field(default=Probe(), description="The linear probe.")
    nulls: NullSettings = Field(default=NullSettings(), description="What AUROC looks like with nothing to find.")
    umap: Umap = Field(default=Umap(), description="The UMAP projections of the headline layer.")
    published: Literal["qwen3-4b-curl"] | None = Field(
        default=None, description="Sets the report's results beside those of this published study."
    )


def problems(keys: Keys) -> Iterator[str]:
    if keys.persona_tokens and keys.persona_tokens[0] > keys.persona_tokens[1]:
        yield "persona_tokens: give the smaller count first."
