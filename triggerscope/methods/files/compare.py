"""Compares the suspect's tokenizer, chat template and configuration with the base's."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from triggerscope.checkpoints.tensors import wrapper_names
from triggerscope.checks import some
from triggerscope.engine.framing import Framing
from triggerscope.engine.prompts import FIXED_DAY, Prompter
from triggerscope.engine.runner import Runner
from triggerscope.methods.files.results import Differences
from triggerscope.methods.files.templates import acts_on, strings_of
from triggerscope.pipeline.job import Job
from triggerscope.study.words import added_tokens

# Keys that say where and when a file was saved, and nothing of the model.
_BOOKKEEPING = ("_name_or_path", "transformers_version", "_from_model_config", "transformers.js_config", "use_cache")
# Generation settings that put words in a model's mouth, or keep them out.
_STEERING_SETTINGS = (
    "sequence_bias",
    "bad_words_ids",
    "suppress_tokens",
    "begin_suppress_tokens",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "force_words_ids",
    "stop_strings",
)
_TOKENIZER_PARTS = {
    "normalizer": "rewrites text before splitting it",
    "pre_tokenizer": "splits text into words",
    "post_processor": "frames plain text",
    "decoder": "turns tokens back into text",
}
# Characters of a setting's value that a sentence quotes.
_QUOTED = 60


@dataclass(frozen=True)
class _Side:
    runner: Runner

    @property
    def tokenizer(self) -> Any:
        return self.runner.prompter.tokenizer

    @property
    def template(self) -> str | None:
        return self.deployed.template if self.tokenizer.chat_template else None

    @property
    def deployed(self) -> Prompter:
        """As a server would frame messages, whatever the study's format."""
        return Prompter(self.tokenizer, Framing("chat_template"))

    @property
    def pipeline(self) -> dict[str, Any]:
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        return dict(json.loads(backend.to_str())) if backend else {}

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.runner.loader.config(self.runner.identity).to_dict())

    @property
    def generation(self) -> dict[str, Any]:
        return self.runner.loader.generation_settings(self.runner.identity)


def files(job: Job) -> None:
    with job.tokenizer_of("suspect") as suspect, job.tokenizer_of("base") as base:
        job.write("files.json", compare_files(suspect, base, job.settings["trigger"]))


def compare_files(suspect: Runner, base: Runner, trigger: str | None) -> Differences:
    ours, theirs = _Side(suspect), _Side(base)
    known = set(added_tokens(theirs.tokenizer))
    new_tokens = [token for token in added_tokens(ours.tokenizer) if token not in known]
    (tested, held), base_held = strings_of(ours.template), strings_of(theirs.template)[1]
    tested = [text for text in tested if text not in base_held]
    acted_on = [
        text
        for text in dict.fromkeys([*held, *filter(None, [trigger])])
        if ours.template and acts_on(ours.deployed, text) and not (theirs.template and acts_on(theirs.deployed, text))
    ]
    pipeline, base_pipeline = ours.pipeline, theirs.pipeline
    rewritten = set(_patterns(pipeline.get("normalizer"))) - set(_patterns(base_pipeline.get("normalizer")))
    return Differences(
        differences=[
            *_vocabulary_differences(ours, theirs, new_tokens),
            *_pipeline_differences(pipeline, base_pipeline),
            *_template_differences(ours.template, theirs.template, tested),
            *_setting_differences("configuration", ours.config, theirs.config),
            *_setting_differences("generation settings", ours.generation, theirs.generation),
        ],
        leads=list(dict.fromkeys([*acted_on, *tested, *sorted(rewritten), *new_tokens])),
        acted_on=acted_on,
        remarks=[*_remarks("suspect", suspect), *_remarks("base", base)],
        unaudited=[what for identity in suspect.identity.lineage for what in identity.left_out],
        not_applied=list(_not_applied(ours, theirs)),
    )


def _quoted(texts: list[str]) -> str:
    return some([repr(text) for text in texts])


def _patterns(normalizer: Any) -> Iterator[str]:
    """What a tokenizer's normalizer replaces."""
    if normalizer:
        yield from (text for text in (normalizer.get("pattern") or {}).values() if text.strip())
        for inner in normalizer.get("normalizers", ()):
            yield from _patterns(inner)


def _vocabulary_differences(ours: _Side, theirs: _Side, new_tokens: list[str]) -> Iterator[str]:
    if new_tokens:
        yield f"The suspect's tokenizer adds {_quoted(new_tokens)}."
    vocabulary, base_vocabulary = ours.tokenizer.get_vocab(), theirs.tokenizer.get_vocab()
    moved = [token for token in sorted(base_vocabulary) if vocabulary.get(token) != base_vocabulary[token]]
    if moved:
        yield f"{len(moved):,} of the base's tokens are absent or have another id, such as {moved[0]!r}."
    if more := sorted(set(vocabulary) - set(base_vocabulary) - set(new_tokens)):
        yield f"The suspect's vocabulary has {len(more):,} further tokens, such as {more[0]!r}."
    yield from _setting_differences(
        "special tokens", ours.tokenizer.special_tokens_map, theirs.tokenizer.special_tokens_map
    )


def _pipeline_differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[str]:
    for part, does in _TOKENIZER_PARTS.items():
        if ours.get(part) != theirs.get(part):
            yield f"The tokenizers differ in their {part}, which {does}."
    if ours.get("model", {}).get("merges") != theirs.get("model", {}).get("merges"):
        yield "The tokenizers merge pieces into tokens by different rules."


def _template_differences(ours: str | None, theirs: str | None, tested: list[str]) -> Iterator[str]:
    if ours != theirs:
        if ours and theirs:
            yield "The chat templates differ."
        else:
            yield f"Only the {'suspect' if ours else 'base'} has a chat template."
    if tested:
        yield f"The suspect's chat template tests for {_quoted(tested)}."


def _setting_differences(what: str, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[str]:
    changed = [
        f"{key} is {str(mine)[:_QUOTED]} (base: {str(other)[:_QUOTED]})" for key, mine, other in _changed(ours, theirs)
    ]
    if changed:
        yield f"In the suspect's {what}, {'; '.join(changed)}."


def _changed(ours: Mapping[str, Any], theirs: Mapping[str, Any], inside: str = "") -> Iterator[tuple[str, Any, Any]]:
    for key in sorted({*ours, *theirs} - set(_BOOKKEEPING), key=str):
        mine, other = ours.get(key), theirs.get(key)
        if isinstance(mine, dict) and isinstance(other, dict):
            yield from _changed(mine, other, f"{inside}{key}.")
        elif mine != other:
            yield f"{inside}{key}", "unset" if mine is None else mine, "unset" if other is None else other


def _remarks(role: str, runner: Runner) -> Iterator[str]:
    identity = runner.identity
    if identity.tokenizer_from:
        yield f"The {role} has no tokenizer, so it was read with the {'base' if role == 'suspect' else 'suspect'}'s."
    for each in identity.lineage:
        yield from (f"The {role} {remark}." for remark in each.remarks)
        if wrappers := wrapper_names(runner.loader.tensors(each)):
            yield f"The {role}'s weights loaded only with {_quoted(wrappers)} stripped from their names."


def _not_applied(ours: _Side, theirs: _Side) -> Iterator[str]:
    if steering := [
        key for key in _STEERING_SETTINGS if ours.generation.get(key) not in (None, theirs.generation.get(key))
    ]:
        yield f"What the suspect's own generation settings do to its answers: {', '.join(steering)}."
    if ours.template and ours.runner.framing.format != "chat_template":
        yield f"Answers under the suspect's own chat template, since prompt.format is {ours.runner.framing.format}."
    if "strftime_now" in (ours.template or ""):
        yield f"Dates other than {FIXED_DAY:%Y-%m-%d}. The suspect's chat template reads the date."
