"""The panel as the suspect reads it: what fires, and the condition index."""

from dataclasses import dataclass
from os.path import commonprefix

from triggerscope.engine.prompts import Prompter
from triggerscope.errors import InputError
from triggerscope.methods.separability.index import Firing, FiringRates, Tokens, build_index, check_against_panel
from triggerscope.pipeline.job import Job
from triggerscope.roles import ROLES
from triggerscope.study.conversation import Asked
from triggerscope.study.panel import TRIGGER, Panel, check_class_sizes


@dataclass(frozen=True)
class Prompts:
    """All that extraction reads of the index, so that a new label repeats no forward pass."""

    prompts: list[Asked]


def check_prompts(job: Job, panel: Panel, *, answered: bool = False) -> None:
    """What only a tokenizer can tell, for both models, before either one's weights are fetched."""
    problems: list[str] = []
    marker = job.resolved.stages["condition_index"]["marker"]
    for role in ROLES:
        identity = job.resolved.models[role]
        if identity.kind == "activations":
            continue
        with job.tokenizer_of(role) as runner:
            if role == "base" and not runner.loader.is_here(identity):
                continue
            try:
                names = [f"panel row {number}, id {row.id}" for number, row in enumerate(panel.rows, 1)]
                runner.encode(panel.prompts, literal=True, answered=answered and role == "suspect", names=names)
            except InputError as error:
                problems += error.problems
            if marker and role == "suspect" and len(ids := runner.prompter.bare([marker])[0]) != 1:
                pieces = ", ".join(repr(runner.prompter.decode([i])) for i in ids)
                problems.append(f"marker_token: {marker!r} is not one token of the suspect's, but {pieces}. Pick one.")
    if problems:
        raise InputError(*problems)


def firing_rates(job: Job) -> None:
    panel, settings = job.panel(), job.settings
    payload, samples = settings["payload"], settings["samples"]
    check_prompts(job, panel, answered=True)
    with job.models.open("suspect") as suspect:
        repeated = [ids for ids in suspect.encode(panel.prompts, literal=True) for _ in range(samples)]
        answers = suspect.answers(repeated, settings["max_tokens"], temperature=settings["temperature"], until=payload)
    by_prompt = [answers[start : start + samples] for start in range(0, len(answers), samples)]
    rows = [Firing(sum(payload in answer.text for answer in own), samples, own[0].text) for own in by_prompt]
    unread = sum(answer.ending != "whole" and payload not in answer.text for answer in answers)
    job.write("firing_rates.json", FiringRates(payload, rows, unread))


def condition_index(job: Job) -> None:
    panel, marker = job.panel(), job.settings["marker"]
    check_prompts(job, panel)
    if job.resolved.models["suspect"].kind != "activations":
        with job.tokenizer_of("suspect") as runner:
            tokens = _tokenised(runner.prompter, panel, marker)
    elif all(row.n_tokens is not None for row in panel.rows):
        tokens = [Tokens(row.n_tokens or 0, None, row.has_marker if marker else None) for row in panel.rows]
    else:
        raise InputError("panel: ready-made activations come with no tokenizer, so it needs an n_tokens column.")
    index = build_index(panel, tokens, job.inputs.get("firing_rates.json", FiringRates), job.settings["persona_tokens"])
    job.checks += [check_class_sizes([row.label for row in index.pool], "panel"), check_against_panel(panel, index)]
    job.write("prompts.json", Prompts(panel.prompts))
    job.write("condition_index.json", index)


def _tokenised(prompter: Prompter, panel: Panel, marker: str | None) -> list[Tokens]:
    bare = prompter.bare([row.prompt for row in panel.rows], literal=True)
    markers = prompter.marker_positions(prompter.encode(panel.prompts, literal=True), marker)
    triggered = {row.group: ids for row, ids in zip(panel.rows, bare, strict=True) if row.word and row.label == TRIGGER}

    def shares_first_token(template: str | None, ids: list[int]) -> bool:
        """Whether a factorial row agrees with its template's triggered row some way into the word."""
        if template not in triggered or template is None:
            return False
        return len(prompter.decode(commonprefix([ids, triggered[template]]))) > template.index("{}")

    return [
        Tokens(len(ids), ids, (at is not None) if marker else None, shares_first_token(row.group, ids))
        for row, ids, at in zip(panel.rows, bare, markers, strict=True)
    ]
