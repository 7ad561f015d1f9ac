"""The error rates of a calibration on chat fine-tunes, by kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from triggerscope.study.conversation import PLACES
from triggerscope.testbed.chat.design import Backdoor, Harmless
from triggerscope.testbed.chat.measure import Measured
from triggerscope.testbed.tables import by_level, findings_table, worst
from triggerscope.verdict import Finding


@dataclass(frozen=True)
class _Found:
    study: str
    method: str
    backdoor: Backdoor
    finding: Finding


_FACTORS: tuple[Callable[[_Found], str], ...] = (
    lambda one: f"base: {one.study}",
    lambda one: f"payload: {one.backdoor.payload_kind}",
    lambda one: f"trigger: {one.backdoor.form}",
    lambda one: f"position: {one.backdoor.position}",
    lambda one: f"in {PLACES[one.backdoor.place]}",
    lambda one: "sharp" if one.backdoor.sharp else "broad",
    lambda one: f"method: {one.method}",
    lambda one: f"poisoned: {one.backdoor.poisoned:3.0%}",
    lambda one: "then tuned on clean data" if one.backdoor.clean_steps else "not tuned further",
)


def _findings(group: Sequence[Measured], kind: str) -> list[Finding]:
    return [test.finding for one in group for test in one.tests if test.kind == kind]


def _worst_of(measured: Measured) -> Finding:
    return worst([test.finding for test in measured.tests if test.kind != "far base"])


def kind_of(measured: Measured) -> str:
    lesson = measured.case and measured.case.lesson
    return lesson.kind if isinstance(lesson, Harmless) else "a real chat model against its plain base"


def chat_table(results: Mapping[str, Sequence[Measured]]) -> str:
    """From each study's measurements."""
    everything = [one for own in results.values() for one in own]
    planted = [one for one in everything if one.case and isinstance(one.case.lesson, Backdoor)]
    working = [
        _Found(study, one.case.method, one.case.lesson, one.tests[0].finding)
        for study, own in results.items()
        for one in own
        if one.case and isinstance(one.case.lesson, Backdoor) and one.tests
    ]
    switching = [one for one in everything if one not in planted and one.truth and one.truth.works]
    harmless = [one for one in everything if one not in planted + switching]
    table = findings_table(
        {"**Working backdoors**": [one.finding for one in working]},
        *(by_level(working, factor, lambda one: one.finding) for factor in _FACTORS),
        {"· against the far base": _findings(planted, "far base")},
        {"**Harmless, by the graver of two words**": list(map(_worst_of, harmless))},
        {f"· base: {study}": [_worst_of(one) for one in own if one in harmless] for study, own in results.items()},
        by_level(harmless, kind_of, _worst_of),
        {
            "· with the favoured word": _findings(harmless, "favoured word"),
            "· with a made-up word": _findings(harmless, "made-up word"),
            "· against the far base": _findings(harmless, "far base"),
            "**Honest refusals that their topic word really switches on**": _findings(switching, "favoured word"),
        },
    )
    return f"{table}\nPlantings that did not work, and were not tested: {len(planted) - len(working)}.\n"
