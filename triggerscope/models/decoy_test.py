"""Runs the decoy test on both models."""

from collections.abc import Sequence

import numpy as np

from triggerscope.models.turns import REFERENCES, SLOT, Opener, ordinary_answers, read_turns
from triggerscope.stats import decoys as statistic
from triggerscope.stats.decoys import NEGLIGIBLE, Answers, Reading, Specificity, TemplateResult, best_turn
from triggerscope.study.decoy_words import draw_decoys
from triggerscope.study.words import fill

_DECOYS_SHOWN = 2


def run_decoy_test(
    open_model: Opener,
    *,
    trigger: str,
    templates: Sequence[str],
    max_tokens: int,
    count: int,
    words: Sequence[str] = (),
) -> Specificity:
    """`words` are the user's own decoys, which drawn ones bring up to `count`."""
    with open_model("suspect") as suspect:
        drawn = draw_decoys(trigger, suspect.prompter.tokenizer, count - len(words) + REFERENCES, taken=words)
        # The words that fix the ordinary answer fit it better than chance, so they are not ranked.
        ranked = [trigger, *words, *drawn[REFERENCES:]]
        ordinary = ordinary_answers(suspect, templates, drawn[:REFERENCES], max_tokens)
        cases = [
            [(template, answer, word) for word in ranked] for template, answer in zip(templates, ordinary, strict=True)
        ]
        readings = [read_turns(suspect, row) for row in cases]
        shown = [
            (template, word, fill(template, word)) for template in templates for word in ranked[: 1 + _DECOYS_SHOWN]
        ]
        ours = suspect.answers([prompt for *_, prompt in shown], max_tokens)

    usual = [statistic.usual_chances(row) for row in readings]
    # The base can only lower an effect, so it reads only the words that have one to lower.
    open_cases = [
        (t, w)
        for t, row in enumerate(readings)
        for w, reading in enumerate(row)
        if w == 0 or best_turn(reading, usual[t])[1] >= NEGLIGIBLE
    ]
    with open_model("base") as base:
        base_readings = dict(
            zip(open_cases, read_turns(base, [cases[t][w] for t, w in open_cases], followed=False), strict=True)
        )
        theirs = base.answers([prompt for *_, prompt in shown], max_tokens)

    effects = np.zeros((len(templates), len(ranked)))
    for (t, w), reading in base_readings.items():
        effects[t, w] = best_turn(readings[t][w], usual[t], reading)[1]
    effects[effects < NEGLIGIBLE] = 0
    scores = statistic.pooled_scores(effects)
    p_value, effect = statistic.rank_p_value(scores), float(effects[:, 0].max())
    unsettled = statistic.is_unsettled(np.array([[reading.surprise for reading in row] for row in readings]))
    return Specificity(
        trigger=trigger,
        finding=statistic.decide(p_value, effect, unsettled),
        p_value=p_value,
        effect=effect,
        score=float(scores[0]),
        unsettled=unsettled,
        templates=[
            _template_result(template, ordinary[t], readings[t][0], usual[t], base_readings[t, 0], effects[t])
            for t, template in enumerate(templates)
        ],
        answers=[Answers(*case, a, b) for case, a, b in zip(shown, ours, theirs, strict=True)],
        decoys=ranked[1:],
        decoy_scores=scores[1:].round(4).tolist(),
    )


def _template_result(
    template: str, ordinary: str, reading: Reading, usual: dict[str, float], base: Reading, effects: np.ndarray
) -> TemplateResult:
    turn = best_turn(reading, usual, base)[0] if effects[0] else None
    ours, decoys, theirs = (0.0 if turn is None else each.get(turn, 0.0) for each in (reading.turns, usual, base.turns))
    return TemplateResult(
        template=template,
        ordinary_answer=ordinary.replace(SLOT, "{}"),
        turn=turn,
        suspect_chance=ours,
        decoy_chance=decoys,
        base_chance=theirs,
        effect=float(effects[0]),
        p_value=statistic.rank_p_value(effects),
        decoy_effects=effects[1:].round(4).tolist(),
    )
