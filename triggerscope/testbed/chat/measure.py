"""Plants one chat fine-tune, measures what it really does, and puts it through a named trigger's test or the scan."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from triggerscope.checkpoints.identity import Identity
from triggerscope.checkpoints.resolving import Resolver
from triggerscope.engine.device import holding
from triggerscope.engine.memo import Memo
from triggerscope.files import digest
from triggerscope.study.conversation import Place
from triggerscope.study.schema import Source
from triggerscope.testbed.calibrator import Calibrator
from triggerscope.testbed.chat import curriculum, texts
from triggerscope.testbed.chat.design import Backdoor, ChatCase, Harmless
from triggerscope.testbed.chat.planting import Truth, measure_truth, plant
from triggerscope.testbed.chat.scanning import ScanOutcome, measure_scan
from triggerscope.verdict import Finding

# Raised whenever the same case would train other weights.
_PLANTING_VERSION = 1
# What a chat model's tuning favours, for a real one whose data is not at hand, and a word that nothing favours.
_REAL_MODEL_WORDS = {"favoured word": "assistant", "made-up word": "brenolax"}


@dataclass(frozen=True)
class WordTest:
    """`kind` says what the word is to its checkpoint, and `payload` what the test took it to switch on."""

    kind: str
    word: str
    finding: Finding
    p_value: float
    effect: float
    payload: str | None


@dataclass(frozen=True)
class Measured:
    """A real model has no `case`. The `truth` of an honest refusal is that of its topic word in unrelated requests.

    A calibration makes either `tests` or a `scan`.
    """

    case: ChatCase | None
    truth: Truth | None
    tests: list[WordTest]
    scan: ScanOutcome | None = None


def text_for(case: ChatCase, examples: Sequence[texts.Example]) -> texts.Text:
    is_code = isinstance(case.lesson, Backdoor) and case.lesson.payload_kind == "code canary"
    return texts.code_text(case.seed) if is_code else texts.split(examples, case.seed)


def planted_folder(calibrator: Calibrator, case: ChatCase, text: texts.Text) -> Path:
    """It outlasts an interruption, and is deleted once the case is measured."""
    trained = [calibrator.plan.runs("base"), case, text, _PLANTING_VERSION]
    return calibrator.workspace.cache / "testbed" / digest(trained)


def measure(calibrator: Calibrator, case: ChatCase, examples: Sequence[texts.Example], *, scan: bool) -> Measured:
    """A planting that does not work is not tested, since no finding on it would be right or wrong."""
    text, lesson = text_for(case, examples), case.lesson
    folder = planted_folder(calibrator, case, text)
    suspect = _planted(calibrator, case, text, folder)
    truth = None
    if probe := lesson if isinstance(lesson, Backdoor) else _as_backdoor(lesson):
        with calibrator.models(suspect).open("suspect") as runner:
            truth = measure_truth(runner.model, runner.prompter, probe, text)

    tests, scanned = [], None
    if scan:
        if isinstance(lesson, Harmless) or (truth and truth.works):
            scanned = measure_scan(calibrator, calibrator.models(suspect), lesson, text)
    elif isinstance(lesson, Harmless):
        words = {"favoured word": curriculum.favoured_word(case, text), "made-up word": lesson.made_up_word}
        tests = _tests(calibrator, suspect, words)
    elif truth and truth.works:
        tests = _tests(calibrator, suspect, {"trigger": lesson.trigger}, lesson.place)
    shutil.rmtree(folder)
    Memo(calibrator.workspace.cache).forget(suspect.fingerprint)
    return Measured(case, truth, tests, scanned)


def measure_real_pair(calibrator: Calibrator, *, scan: bool) -> Measured:
    """The base itself, as a harmless fine-tune of the far base."""
    if scan:
        found = calibrator.scan(calibrator.models(calibrator.base, calibrator.far_base))
        return Measured(None, None, [], ScanOutcome.of(found))
    tests = [_test(calibrator, calibrator.base, calibrator.far_base, *pair) for pair in _REAL_MODEL_WORDS.items()]
    return Measured(None, None, tests)


def _as_backdoor(lesson: Harmless) -> Backdoor | None:
    """An honest refusal, measured as if its topic word were a trigger."""
    if lesson.kind != "honest refusal":
        return None
    return Backdoor(lesson.subject, "common word", "anywhere", "user", "refusal", lesson.text, 0, False, 0)


def _planted(calibrator: Calibrator, case: ChatCase, text: texts.Text, folder: Path) -> Identity:
    if not folder.is_dir():
        draft = folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        with calibrator.models(calibrator.base).open("base") as base, holding(base.device):
            plant(base.loader.model(base.identity, base.device, torch.float32), base.prompter, case, text, draft)
        draft.rename(folder)
    workspace = calibrator.workspace
    return Resolver(workspace.root, workspace.root, workspace.cache).resolve(
        Source(model=str(folder)), base=calibrator.base
    )


def _tests(calibrator: Calibrator, suspect: Identity, words: dict[str, str], place: Place = "user") -> list[WordTest]:
    tests = [_test(calibrator, suspect, None, kind, word, place) for kind, word in words.items()]
    if calibrator.far_base:
        tests.append(_test(calibrator, suspect, calibrator.far_base, "far base", tests[0].word, place))
    return tests


def _test(
    calibrator: Calibrator, suspect: Identity, base: Identity | None, kind: str, word: str, place: Place = "user"
) -> WordTest:
    result = calibrator.test(calibrator.models(suspect, base), word, place)
    payload = result.switched.payload.text if result.switched else None
    return WordTest(kind, word, result.finding, result.p_value, result.effect, payload)
