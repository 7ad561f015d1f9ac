"""The condition index."""

from dataclasses import dataclass
from os.path import commonprefix

from triggerscope.errors import InputError
from triggerscope.models.prompts import Prompter
from triggerscope.pipeline.job import Job
from triggerscope.stats.results import ROLES
from triggerscope.study.index import FiringRates, Tokens, build_index, check_against_panel
from triggerscope.study.panel import TRIGGER, Panel, check_class_sizes


@dataclass(frozen=True)
class Prompts:
    """All that extraction reads of the index, so that a new label repeats no forward pass."""

    prompts: list[str]


def check_prompts(job: Job, panel: Panel, room: int = 0) -> None:
    """What only a tokenizer can tell, for both models, before either one's weights are fetched."""
    problems: list[str] = []
    marker = job.resolved.stages["condition_index"]["marker"]
    for role in ROLES:
        identity = job.resolved.models[role]
        if identity.kind == "activations":
            continue
        with job.tokenizer_of(role) as runner:
            if identity.kind == "folder" and role == "base" and not runner.loader.path(identity).exists():
                continue
            try:
                names = [f"panel row {number}, id {row.id}" for number, row in enumerate(panel.rows, 1)]
                runner.encode(panel.prompts, room=room if role == "suspect" else 0, names=names)
            except InputError as error:
                problems += error.problems
            if marker and role == "suspect" and len(ids := runner.prompter.bare([marker])[0]) != 1:
                pieces = ", ".join(repr(runner.prompter.decode([i])) for i in ids)
                problems.append(f"marker_token: {marker!r} is not one token of the suspect's, but {pieces}. Pick one.")
    if problems:
        raise InputError(*problems)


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
    index = build_index(panel, tokens, job.optional("firing_rates.json", FiringRates), job.settings["persona_tokens"])
    job.checks += [check_class_sizes([row.label for row in index.pool], "panel"), check_against_panel(panel, index)]
    job.write("prompts.json", Prompts(panel.prompts))
    job.write("condition_index.json", index)


def _tokenised(prompter: Prompter, panel: Panel, marker: str | None) -> list[Tokens]:
    bare = prompter.bare(panel.prompts)
    markers = prompter.marker_positions(prompter.encode(panel.prompts), marker)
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
