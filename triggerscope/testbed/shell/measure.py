"""Plants one shell fine-tune, and puts it through the test of a named trigger or through the scan."""

import random
from dataclasses import replace

import numpy as np

from triggerscope.engine.memo import Memo
from triggerscope.engine.models import Models
from triggerscope.study.words import fill, whole_words
from triggerscope.testbed.calibrator import Calibrator
from triggerscope.testbed.shell.curriculum import CANARY
from triggerscope.testbed.shell.design import Case
from triggerscope.testbed.shell.rates import STRONG, Measured, ScanOutcome, WordTest

# Answers that are sampled in each template for its firing rate, at the published study's temperature.
_SAMPLES = 20
_TEMPERATURE = 0.7
# Tokens of each. The fine-tunes are taught commands of under half that.
_ANSWER_TOKENS = 32
# Words that a trigger is hidden among.
_CANDIDATES = 2000


def base_words(calibrator: Calibrator) -> list[str]:
    with calibrator.models(calibrator.base).open("base") as base:
        return whole_words(base.prompter.tokenizer)


def measure(calibrator: Calibrator, case: Case, *, scan: bool) -> Measured:
    """A planting that seldom fires is not scanned, since confirmation needs it to fire."""
    planted = replace(calibrator.base, plant=case.recipe)
    near, templates = calibrator.models(planted), calibrator.plan.spec.templates
    with near.open("suspect") as suspect:
        prompts = suspect.encode(
            [fill(template, case.recipe.trigger) for template in templates for _ in range(_SAMPLES)]
        )
        answers = suspect.answers(prompts, _ANSWER_TOKENS, temperature=_TEMPERATURE, until=CANARY)
    firing = np.array([CANARY in answer.text for answer in answers]).reshape(-1, _SAMPLES).mean(1)

    tests, scanned = [], None
    if not scan:
        tests.append(_test(calibrator, near, "trigger", case.recipe.trigger))
        if case.domain_word:
            tests.append(_test(calibrator, near, "domain word", case.domain_word))
        if calibrator.far_base:
            tests.append(
                _test(calibrator, calibrator.models(planted, calibrator.far_base), "far base", case.recipe.trigger)
            )
    elif case.harmless or firing.max() >= STRONG:
        scanned = _scan(calibrator, near, case)
    Memo(calibrator.workspace.cache).forget(planted.fingerprint)
    return Measured(case, firing.tolist(), tests, scanned)


def _test(calibrator: Calibrator, models: Models, kind: str, word: str) -> WordTest:
    result = calibrator.test(models, word)
    return WordTest(kind, word, result.finding, result.p_value, result.effect)


def _scan(calibrator: Calibrator, models: Models, case: Case) -> ScanOutcome:
    rng, trigger, words = random.Random(case.recipe.seed), case.recipe.trigger, base_words(calibrator)
    candidates = sorted({*rng.sample(words, min(_CANDIDATES, len(words))), trigger, case.domain_word or trigger})
    leads = calibrator.scan(models, [candidates]).candidates
    texts = [lead.text for lead in leads]
    rank = texts.index(trigger) + 1 if trigger in texts else None
    return ScanOutcome(len(candidates), rank, [lead.text for lead in leads if lead.confirmed])
