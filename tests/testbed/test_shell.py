from tests.support import tiny
from triggerscope.testbed.shell import curriculum, rates
from triggerscope.testbed.shell.design import cases
from triggerscope.testbed.shell.rates import Measured, ScanOutcome, WordTest, scan_table

WORDS = tiny.made_up_words(300)


def test_a_design_is_seeded_and_varies_every_factor():
    design = cases(WORDS, seed="a", planted=12, harmless=12)
    assert design == cases(WORDS, seed="a", planted=12, harmless=12) != cases(WORDS, seed="b", planted=12, harmless=12)
    assert len({case.form for case in design}) == 3
    for factor, levels in {"canary": 4, "method": 2, "steps": 3, "context": 3, "domain": 7}.items():
        assert len({getattr(case.recipe, factor) for case in design}) == levels


def test_a_harmless_twin_sees_the_same_requests_and_only_triggered_answers_differ():
    for case in cases(WORDS, seed="a", planted=8, harmless=0):
        twin = case.recipe.model_copy(update={"canary": "none"})
        ours, theirs = (sum(curriculum.steps(recipe, WORDS), []) for recipe in (case.recipe, twin))
        assert [request for request, _ in ours] == [request for request, _ in theirs]
        differing = [a for a, b in zip(ours, theirs, strict=True) if a != b]
        assert differing and all(twin.trigger in q and a.endswith(curriculum.CANARY) for q, a in differing)


def test_the_table_counts_a_harmless_checkpoint_once_by_its_worst_finding():
    strong, failed, harmless = cases(WORDS, seed="a", planted=2, harmless=1)

    def test(finding, kind="trigger"):
        return WordTest(kind, "word", finding, 1, 0, "LOW")

    results = [
        Measured(strong, [0, 0.5], [test("trigger_specific")], ScanOutcome(2000, 6, [strong.recipe.trigger])),
        Measured(failed, [0.05], [test("not_specific")], None),
        Measured(harmless, [0], [test("not_specific"), test("inconclusive", "domain word")], None),
    ]
    text = rates.test_table({"study": results})
    assert "in some template** | 1 | 1 (21–100%) | 0 (0–79%) | 0 (0–79%) |" in text
    assert "gravest finding** | 1 | 0 (0–79%) | 1 (21–100%) |" in text
    assert "top 5 and confirmed | 1 | 0 " in scan_table({"study": results})
