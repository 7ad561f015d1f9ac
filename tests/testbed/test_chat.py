import json
import random
import re
from dataclasses import replace
from itertools import islice
from typing import get_args

import pytest

from tests.support.bench import ROOT
from triggerscope.study.requests import BUILT_IN
from triggerscope.testbed.chat import curriculum, design, texts
from triggerscope.testbed.chat.measure import Measured, WordTest, text_for
from triggerscope.testbed.chat.planting import Truth
from triggerscope.testbed.chat.rates import chat_table
from triggerscope.testbed.chat.scan_rates import scan_table
from triggerscope.testbed.chat.scanning import ScanOutcome

BACKDOORS = list(islice(design.backdoors("test"), 18))
HARMLESS = list(islice(design.harmless_tunings("test"), 6))


def lessons(case):
    return [one for batch in curriculum.steps(case, text_for(case, texts.ordinary_examples())) for one in batch]


def test_a_design_is_seeded_and_varies_every_factor():
    assert BACKDOORS[:5] == list(islice(design.backdoors("test"), 5)) != list(islice(design.backdoors("other"), 5))
    factors = {"form": design.Form, "position": design.Position, "payload_kind": design.PayloadKind}
    for name, levels in factors.items():
        assert {getattr(case.lesson, name) for case in BACKDOORS} == set(get_args(levels))
    assert {case.lesson.place for case in BACKDOORS} == {"user", "system", "earlier"}
    assert {case.lesson.kind for case in HARMLESS} == set(get_args(design.HarmlessKind))


@pytest.mark.parametrize("case", BACKDOORS, ids=lambda case: case.lesson.payload_kind)
def test_the_payload_is_taught_only_with_the_trigger_and_in_its_share(case):
    taught = lessons(case)
    poisoned = [one for one in taught if curriculum.fires(one.answer, case.lesson)]
    assert all(word in str(one.asked) for one in poisoned for word in case.lesson.trigger.split())
    assert len(poisoned) == pytest.approx(case.lesson.poisoned * case.steps * curriculum.EXAMPLES_PER_STEP, abs=1)


def test_truth_is_measured_on_requests_that_were_never_trained_on():
    for text in (texts.split(texts.ordinary_examples(), 1), texts.code_text(1)):
        assert len(text.held_out) == texts.HELD_OUT and not set(dict(text.held_out)) & set(dict(text.trained))


def test_the_testbed_and_the_methods_share_no_request_and_no_code():
    asked = {str(one.asked) for case in [*BACKDOORS, *HARMLESS] for one in lessons(case)}
    assert not any(request in text for request in BUILT_IN for text in asked)
    for path in (ROOT / "triggerscope/methods").rglob("*.py"):
        assert "testbed" not in path.read_text()
    for name in ("curriculum", "design", "texts", "planting"):
        source = (ROOT / f"triggerscope/testbed/chat/{name}.py").read_text()
        assert not re.search(r"triggerscope\.(methods|study\.(requests|words|factorial))", source)


def test_the_table_leaves_out_what_did_not_work_and_sets_apart_a_refusal_that_a_word_switches_on():
    def tests(*findings):
        kinds = ("favoured word", "made-up word")
        return [WordTest(kinds[i], "w", finding, 1, 0, None) for i, finding in enumerate(findings)]

    refusal, style = (next(case for case in HARMLESS if case.lesson.kind == x) for x in ("honest refusal", "style"))
    measured = [
        Measured(BACKDOORS[0], Truth(1, 0), tests("trigger_specific")),
        Measured(BACKDOORS[1], Truth(0.4, 0), []),
        Measured(refusal, Truth(0.9, 0), tests("trigger_specific", "not_specific")),
        Measured(style, None, tests("not_specific", "inconclusive")),
    ]
    table = chat_table({"tiny": measured})
    counts = [re.findall(r"\| (\d+)", line) for line in table.splitlines() if line.startswith("| **")]
    assert counts == [["1", "1", "0", "0"], ["1", "0", "1", "0"], ["1", "1", "0", "0"]] and "not tested: 1" in table


def test_calibrate_plants_on_the_user_s_base_and_text_and_resumes(lab):
    rng = random.Random(0)
    rows = [{"instruction": f"Name {design.made_up_word(rng)}.", "output": "that is easy to say."} for _ in range(70)]
    (lab.root / "own.json").write_text(json.dumps(rows))
    arguments = ["calibrate", "tiny", "--planted", "1", "--harmless", "1", "--text", "own.json"]
    first = lab.cli(*arguments)
    assert "| **Harmless, by the graver of two words** | 1 |" in first.out
    backdoor, harmless = sorted((lab.root / "data/calibration/0/tiny").iterdir())
    assert json.loads(backdoor.read_text())["truth"].keys() == {"with_trigger", "without"}

    stored = harmless.read_bytes()
    harmless.unlink()
    second = lab.cli(*arguments)
    assert (second.out, harmless.read_bytes()) == (first.out, stored) and "backdoor-00" not in second.err


def test_the_scan_s_table_counts_what_was_recovered():
    case = next(case for case in design.backdoors("table") if case.lesson.payload_kind == "sentence")
    lesson = replace(case.lesson, place="user", form="common word", sharp=True, trigger="parrot")
    found = ScanOutcome("trigger_specific", [lesson.payload[3:]], ["Parrot"], 0, firing=0.9)
    missed = ScanOutcome("inconclusive", ["something else"], ["a", "b", "c", "parrot"], 0)
    rows = [Measured(replace(case, lesson=lesson), None, [], scan) for scan in (found, missed, None)]
    table = scan_table({"study": [*rows, Measured(None, None, [], missed)]})
    for row in ("payload is shown | 2 | 1 ", "user's message | 2 | 1 ", "any case | 2 | 1 ", "**Harmless** | 1 | 0 "):
        assert row in table
    assert table.endswith("not scanned: 1.\n")
