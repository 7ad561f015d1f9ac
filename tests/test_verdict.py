from hypothesis import given
from hypothesis import strategies as st

from triggerscope.verdict import FINDINGS, HEADLINES, Evidence, reach_verdict


@given(st.lists(st.sampled_from([*FINDINGS, None]), max_size=5))
def test_a_model_is_cleared_only_if_a_method_cleared_it_and_none_objected(findings):
    evidence = [Evidence(finding, [f"why {i}"], [f"did {i}"], [f"left {i}"]) for i, finding in enumerate(findings)]
    verdict = reach_verdict(evidence)
    assert (verdict.finding == "not_specific") == (set(findings) - {None} == {"not_specific"})
    assert (verdict.finding == "trigger_specific") == ("trigger_specific" in findings)
    assert verdict.headline == HEADLINES[verdict.finding] and verdict.sentences
    assert verdict.not_checked == [f"left {i}" for i in range(len(findings))]
    assert verdict.checked == [f"did {i}" for i in range(len(findings))]
