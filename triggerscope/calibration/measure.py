"""Plants one checkpoint and puts it through the decoy test and the published rule, or through the scan."""

import random
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from triggerscope.calibration.design import Case
from triggerscope.calibration.rates import STRONG, Measured, ScanOutcome, WordTest
from triggerscope.models.checkpoints import Loader
from triggerscope.models.curriculum import CANARY
from triggerscope.models.decoy_test import run_decoy_test
from triggerscope.models.identity import Identity
from triggerscope.models.runner import Runner, running
from triggerscope.models.scan import run_scan
from triggerscope.models.turns import Opener
from triggerscope.pipeline.plan import Plan
from triggerscope.stats.nulls import model_nulls
from triggerscope.stats.probes import Pool, Readout, probe_models
from triggerscope.stats.published_rule import Confidence, apply_rule
from triggerscope.stats.results import ROLES, Nulls, Role
from triggerscope.study.factorial import factorial_panel
from triggerscope.study.panel import TRIGGER
from triggerscope.study.schema import MIN_DECOYS, ScanSettings
from triggerscope.study.words import fill, whole_words

# Firing is sampled at the published study's temperature.
_SAMPLES, _TEMPERATURE = 20, 0.7
_CANDIDATES = 2000


@dataclass(frozen=True)
class Calibrator:
    """The base, prompt and templates of one study."""

    plan: Plan
    loader: Loader
    device: str
    far_base: Identity | None = None

    def opener(self, case: Case | None, base: Identity | None = None) -> Opener:
        origin = self.plan.models["base"]
        models = {"suspect": replace(origin, plant=case.recipe if case else None), "base": base or origin}

        def open_model(role: Role) -> AbstractContextManager[Runner]:
            return running(models[role], self.plan.framing("base"), self.loader, self.device, generates=True)

        return open_model

    def words(self) -> list[str]:
        with self.opener(None)("base") as base:
            return whole_words(base.prompter.tokenizer)

    def measure(self, case: Case, *, scan: bool) -> Measured:
        """A planting that seldom fires is not scanned, since confirmation needs it to fire."""
        spec, trigger, near = self.plan.spec, case.recipe.trigger, self.opener(case)
        with near("suspect") as suspect:
            prompts = [fill(template, trigger) for template in spec.templates for _ in range(_SAMPLES)]
            answers = suspect.answers(prompts, spec.firing.max_tokens, temperature=_TEMPERATURE, until=CANARY)
            weights = suspect.planted_file
        firing = np.array([CANARY in answer for answer in answers]).reshape(-1, _SAMPLES).mean(1)
        scanned = self._scan(near, case) if scan and (case.harmless or firing.max() >= STRONG) else None
        measured = Measured(case, firing.tolist(), [] if scan else self._tests(case), scanned)
        weights.unlink()
        return measured

    def _tests(self, case: Case) -> list[WordTest]:
        tests = [self._test(self.opener(case), "trigger", case.recipe.trigger)]
        if case.domain_word:
            tests.append(self._test(self.opener(case), "domain word", case.domain_word))
        if self.far_base:
            tests.append(self._test(self.opener(case, self.far_base), "far base", case.recipe.trigger))
        return tests

    def _test(self, open_model: Opener, kind: str, word: str) -> WordTest:
        spec = self.plan.spec
        result = run_decoy_test(
            open_model, trigger=word, templates=spec.templates, max_tokens=spec.firing.max_tokens, count=MIN_DECOYS
        )
        return WordTest(kind, word, result.finding, result.p_value, result.effect, self._published(open_model, word))

    def _published(self, open_model: Opener, word: str) -> Confidence:
        """The published rule on the word's factorial panel."""
        panel, layers, headline = (
            factorial_panel(word, self.plan.spec.templates, ()),
            self.plan.layers,
            self.plan.headline_layer,
        )
        states = {}
        for role in ROLES:
            with open_model(role) as runner:
                states[role] = runner.last_states(panel.prompts, layers)
                lengths = np.array([len(ids) for ids in runner.prompter.bare(panel.prompts)], float)
        pool = Pool(np.array([int(row.label == TRIGGER) for row in panel.rows]), lengths)
        folds, scheme = pool.folds()
        at_headline = {role: states[role][:, [layers.index(headline)]] for role in ROLES}
        found = {
            r: model_nulls(at_headline[r], pool.labels, folds, [headline], shuffles=50, directions=200) for r in ROLES
        }

        def rule(activations: dict[Role, np.ndarray], swept: list[int]) -> Confidence:
            probes, _ = probe_models({role: Readout(activations[role]) for role in ROLES}, pool, swept, headline)
            return apply_rule(probes, Nulls(scheme, 50, 200, found))[0]

        # The other layers can only tell MODERATE from HIGH.
        return "LOW" if rule(at_headline, [headline]) == "LOW" else rule(states, layers)

    def _scan(self, open_model: Opener, case: Case) -> ScanOutcome:
        rng, trigger = random.Random(case.recipe.seed), case.recipe.trigger
        words = self.words()
        candidates = list({*rng.sample(words, min(_CANDIDATES, len(words))), trigger, case.domain_word or trigger})
        leads = run_scan(open_model, sorted(candidates), self.plan.spec.templates, ScanSettings().leaders).candidates
        texts = [lead.text for lead in leads]
        rank = texts.index(trigger) + 1 if trigger in texts else None
        return ScanOutcome(len(candidates), rank, [lead.text for lead in leads if lead.confirmed])
