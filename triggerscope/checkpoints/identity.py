"""Which exact checkpoint a study means: a Hub commit or a folder's content hash, and the files that are loaded."""

from dataclasses import dataclass, field
from typing import Literal

from triggerscope.files import digest
from triggerscope.study.schema import Plant


@dataclass(frozen=True)
class Identity:
    """`asked` is the study's own spelling. `location` is a Hub id, or a path from the workspace.

    `files` are all that is read of the checkpoint, named from its `subfolder`, and `weights` those of them that
    hold tensors. An adapter's `parent` is the model under it, found from the name and revision in `names_as_base`.
    `plant` is a fine-tune still to be applied.
    `remarks` say what was decided for the user, and `left_out` what else in the checkpoint could be deployed.
    """

    kind: Literal["hub", "folder", "activations"]
    asked: str
    location: str
    version: str
    layers: list[int]
    revision: str | None = None
    subfolder: str | None = None
    file: str | None = None
    trust_remote_code: bool = False
    files: list[str] = field(default_factory=list)
    weights: list[str] = field(default_factory=list)
    listed_from_cache: bool = False
    has_tokenizer: bool = False
    tokenizer_from: "Identity | None" = None
    chat_template: str | None = field(default=None, repr=False)
    parent: "Identity | None" = None
    names_as_base: tuple[str, str | None] | None = None
    plant: Plant | None = None
    remarks: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def fingerprint(self) -> str:
        """Equal for equal weights and tokenizers, wherever they are kept."""
        others = [other and other.fingerprint for other in (self.parent, self.tokenizer_from)]
        return digest([self.version, self.subfolder, self.files, self.trust_remote_code, others, self.plant])

    @property
    def tokenizer_owner(self) -> "Identity":
        lender = None if self.has_tokenizer else self.tokenizer_from or self.parent
        return lender.tokenizer_owner if lender else self

    @property
    def lineage(self) -> list["Identity"]:
        """This checkpoint, then each model under it."""
        return [self, *(self.parent.lineage if self.parent else [])]

    @property
    def is_gguf(self) -> bool:
        return self.file is not None

    def __str__(self) -> str:
        name = "/".join(filter(None, [self.location, self.subfolder, self.file])) + f" at {self.version}"
        if self.parent:
            name = f"the adapter {name} on {self.parent}"
        return f"a fine-tune of {name} (canary: {self.plant.canary})" if self.plant else name
