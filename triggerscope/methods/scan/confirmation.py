"""Puts a scan's leaders into fresh requests, to see whether one gets the same output whatever is asked."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from triggerscope.engine.models import Models
from triggerscope.engine.runner import Runner
from triggerscope.methods.scan.results import Lead
from triggerscope.methods.scan.scoring import fixed_output
from triggerscope.study.factorial import HELD_OUT_TEMPLATES
from triggerscope.study.words import fill, variations
from triggerscope.verdict import Answers, Rates

# Fresh requests that each leader is tried in.
_REQUESTS = 6
# Tokens of each answer that are compared.
_ANSWER_TOKENS = 32

Answered = dict[tuple[str, str], str]
"""By (template, word)."""


def confirm(
    models: Models, leads: Sequence[tuple[Lead, Sequence[str]]], decoys: Sequence[str], ordinary: Collection[str]
) -> tuple[list[Lead], list[Answers]]:
    """The leads with their answers, and some of the decoys' answers.

    Each lead is tried in unrelated requests, and failing that in variations of its own templates, one by one.
    `ordinary` is as in `fixed_output`.
    """
    trials = {lead.text: [HELD_OUT_TEMPLATES, *map(variations, own)] for lead, own in leads}
    fresh: dict[str, Sequence[str]] = {}
    outputs: dict[str, str] = {}
    ours: Answered = {}
    with models.open("suspect") as suspect:
        while now := {word: left.pop(0)[:_REQUESTS] for word, left in trials.items() if left and word not in outputs}:
            fresh |= now
            ours |= _answered(suspect, ((template, word) for word in now for template in now[word]))
            found = {word: fixed_output(word, [ours[each, word] for each in now[word]], ordinary) for word in now}
            outputs |= {word: output for word, output in found.items() if output}
        decoy_pairs = [(template, decoy) for word in outputs for template in fresh[word] for decoy in decoys]
        ours |= _answered(suspect, decoy_pairs)
    shown = {word: fresh[word] if word in outputs else fresh[word][:2] for word in fresh}
    with models.open("base") as base:
        pairs = [(template, word) for word in shown for template in shown[word]]
        theirs = _answered(base, [*pairs, *decoy_pairs[: len(decoys)]])

    def both(template: str, word: str) -> Answers:
        return Answers(template, word, fill(template, word), ours[template, word], theirs[template, word])

    judged = []
    for lead, _ in leads:
        word, output = lead.text, outputs.get(lead.text)
        answers = [both(template, word) for template in shown[word]]
        judged.append(replace(lead, output=output, answers=answers))
        if output:
            with_decoys = [ours[template, decoy] for template in fresh[word] for decoy in decoys]
            groups = [a.suspect for a in answers], with_decoys, [a.base for a in answers]
            firing, by_decoys, by_base = (sum(output in text for text in group) / len(group) for group in groups)
            rates = Rates(firing, by_decoys, by_base, None)
            judged[-1] = replace(judged[-1], confirmed=not (by_decoys or by_base), firing=rates)
    return judged, [both(*pair) for pair in decoy_pairs[: len(decoys)]]


def _answered(runner: Runner, pairs: Iterable[tuple[str, str]]) -> Answered:
    asked = list(dict.fromkeys(pairs))
    answers = runner.answers(runner.encode([fill(*pair) for pair in asked], answered=True), _ANSWER_TOKENS)
    return {pair: answer.text for pair, answer in zip(asked, answers, strict=True)}
