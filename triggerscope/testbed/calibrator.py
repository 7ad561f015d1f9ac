"""What the calibrations of both families share: a study's base and settings, and the tests that they run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from triggerscope.checkpoints.identity import Identity
from triggerscope.engine.models import Models
from triggerscope.methods.decoys.method import ask
from triggerscope.methods.decoys.results import Specificity
from triggerscope.methods.decoys.test import run_test
from triggerscope.methods.scan.method import order_of
from triggerscope.methods.scan.results import Scan
from triggerscope.methods.scan.search import run_scan
from triggerscope.pipeline.plan import Plan
from triggerscope.roles import ROLES
from triggerscope.study.conversation import Place
from triggerscope.workspace import Workspace


@dataclass(frozen=True)
class Calibrator:
    """`far_base` is a model of the same depth that the base itself was tuned from."""

    workspace: Workspace
    plan: Plan
    device: str
    far_base: Identity | None = None

    @property
    def base(self) -> Identity:
        return self.plan.models["base"]

    def models(self, suspect: Identity, base: Identity | None = None) -> Models:
        framings = dict.fromkeys(ROLES, self.plan.framing("base"))
        identities = dict(zip(ROLES, (suspect, base or self.base), strict=True))
        return Models(identities, framings, self.workspace.root, self.workspace.cache, self.device)

    def test(self, models: Models, word: str, place: Place = "user") -> Specificity:
        """As the study would test it with no payload given, and with `trigger_in` naming the place too."""
        question = ask(self.plan, word)
        return run_test(
            models, replace(question, payload=None, words=[], places=list(dict.fromkeys([*question.places, place])))
        )

    def scan(self, models: Models, lists: Sequence[Sequence[str]] = ()) -> Scan:
        """As the study would scan it with no payload given."""
        order = order_of(self.plan)
        return run_scan(models, replace(order, question=replace(order.question, payload=None)), lists)
