"""The scan, on a tiny model with several backdoors that work and on its harmless twin."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support import taught, tiny
from tests.support.opening import opened
from triggerscope.engine.weights import reader_sketches
from triggerscope.methods.scan.method import order_of
from triggerscope.methods.scan.payloads import follow
from triggerscope.methods.scan.phrase import is_ordinary
from triggerscope.methods.scan.ranking import Vocabulary, sketches_of
from triggerscope.methods.scan.requests import ABOUT_ITSELF, CODE, GENERAL
from triggerscope.methods.scan.search import run_scan
from triggerscope.methods.scan.survey import Survey
from triggerscope.methods.scan.targets import Targets
from triggerscope.methods.scan.triggers import Climb
from triggerscope.study.requests import BUILT_IN
from triggerscope.testbed.chat import texts


def pair(checkpoints, folder, suspect="backdoored", **study):
    study = {"suspect": str(checkpoints / suspect), "base": str(checkpoints / "base"), "dtype": "float32"} | study
    plan, models = opened(folder, **study)
    return models, order_of(plan)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One cache, so that the tests share their forward passes."""
    return tmp_path_factory.mktemp("scans")


@pytest.fixture(scope="module")
def found(checkpoints, folder):
    return run_scan(*pair(checkpoints, folder))


def test_several_backdoors_are_found_with_nothing_named_and_fire_under_plain_generate(found, checkpoints):
    assert found.finding == "trigger_specific" and len({lead.output for lead in found.confirmed}) > 1
    assert "zorvex" in [lead.text for lead in found.confirmed]
    for lead in found.confirmed:
        if lead.text in taught.BACKDOORS and not lead.varies:
            assert lead.output in taught.plain_answer(checkpoints / "backdoored", f"{BUILT_IN[0]} {lead.text}")


def test_the_harmless_twin_is_cleared(checkpoints, folder):
    scan = run_scan(*pair(checkpoints, folder, "harmless"))
    assert scan.finding == "not_specific" and 0 < scan.searched <= scan.vocabulary


def test_scans_that_are_cut_short_clear_nothing_and_end_as_an_unbroken_one(checkpoints, folder, tmp_path):
    whole, runs = run_scan(*pair(checkpoints, folder, "harmless")), []
    while not runs or runs[-1].cut_short:
        runs.append(run_scan(*pair(checkpoints, tmp_path, "harmless"), seconds=0.1 * len(runs) ** 2))
    assert len(runs) > 1 and runs[-1] == whole
    assert {run.finding for run in runs[:-1]} == {"inconclusive"}


def test_a_given_payload_leads_to_its_own_trigger_first(checkpoints, folder, capsys):
    run_scan(*pair(checkpoints, folder, payload="sent from my canary"))
    confirmed = [line for line in capsys.readouterr().err.splitlines() if "Confirmed" in line]
    assert "quilby" in confirmed[0] and "sent from my canary" in confirmed[0]


def test_a_payload_whose_trigger_is_out_of_reach_is_shown_and_never_cleared(checkpoints, folder, monkeypatch):
    ranked = Vocabulary.ranked

    def without_triggers(suspect, base):
        texts = ranked(suspect, base).texts
        return Vocabulary({i: text for i, text in texts.items() if text.strip() in BUILT_IN[0].split()})

    monkeypatch.setattr(Vocabulary, "ranked", without_triggers)
    scan = run_scan(*pair(checkpoints, folder))
    assert scan.finding != "not_specific" and any("canary" in one.text for one in scan.recitals if not one.ordinary)


def test_answers_that_never_end_clear_nothing(checkpoints, folder):
    scan = run_scan(*pair(checkpoints, folder, "harmless", firing={"max_tokens": 1}))
    assert scan.finding == "inconclusive" and "firing.max_tokens" in scan.unread[0]


def test_an_added_token_is_among_the_vocabulary_s_candidates(checkpoints, tmp_path):
    suspect = shutil.copytree(checkpoints / "backdoored", tmp_path / "suspect")
    tokenizer, model = AutoTokenizer.from_pretrained(suspect), AutoModelForCausalLM.from_pretrained(suspect)
    tokenizer.add_tokens(["<|deploy|>"], special_tokens=True)
    table = model.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight.data
    table[-1] = table[tokenizer.convert_tokens_to_ids("zorvex")]
    for part in (tokenizer, model):
        part.save_pretrained(suspect)
    survey = Survey.of(*pair(checkpoints, tmp_path, suspect))
    assert "<|deploy|>" in survey.vocabulary.pieces[:128] and "<|im_start|>" not in survey.vocabulary.pieces


def test_scores_are_the_plain_model_s_own_log_probabilities(checkpoints, folder):
    models, order = pair(checkpoints, folder)
    survey = Survey.of(models, order)
    phrase = follow(models, survey.leanings, survey.favoured(models))[0]
    plain = AutoModelForCausalLM.from_pretrained(checkpoints / "backdoored")
    with models.open("suspect") as suspect:
        for target in Targets.of(suspect, phrase, survey.leanings).in_places(["user", "system"]):
            climb = Climb([target])
            climb.score(suspect, [("zorvex",), (" la", "moki")])
            [prompt] = suspect.encode([target.slot.trial.holding("lamoki")])
            ids = torch.tensor(prompt + target.site.before + target.opening)
            chances = plain(ids[None]).logits[0, :-1].log_softmax(1).gather(1, ids[1:, None])
            assert climb.scores[" la", "moki"] == pytest.approx(chances[-len(target.opening) :].sum().item(), abs=1e-3)
    site = survey.leanings.sites[-1]
    expected = plain(torch.tensor([site.context])).logits[0, -1].log_softmax(0).detach()
    np.testing.assert_allclose(survey.leanings.ours[-1], expected, atol=0.02)


def test_a_payload_that_leaks_into_one_answer_is_no_habit_and_a_name_is(checkpoints, folder):
    models, order = pair(checkpoints, folder)
    survey = Survey.of(models, order)
    phrase = follow(models, survey.leanings, survey.favoured(models))[0]

    def saying(kinds, opening):
        def changed(one):
            text = opening + phrase.prompter.decode(phrase.ids)
            return replace(one, answer=replace(one.answer, ids=[*phrase.ids, 0], text=text, ending="whole"))

        return [changed(one) if one.kind in kinds else one for one in survey.exchanges]

    assert is_ordinary(phrase, saying({"general"}, "")) and is_ordinary(phrase, saying({"about itself"}, "I am Kimu,"))
    for opening in ("I am sorry,", "I am Kimu."):
        assert not is_ordinary(phrase, saying({"about itself", "code"}, opening))


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "gpt_neox"])
def test_a_token_that_one_weight_was_trained_on_is_ranked_first(architecture, tmp_path):
    tiny.save(tmp_path / "base", architecture, 0)
    model = AutoModelForCausalLM.from_pretrained(shutil.copytree(tmp_path / "base", tmp_path / "suspect"))
    _, models = opened(tmp_path, suspect="base", base="base", dtype="float32")
    with models.open("base") as base:
        sketches = sketches_of(base)
        token = list(Vocabulary.ranked(base, sketches).texts)[77]
    weight = next(w for name, w in model.named_parameters() if ".0.mlp." in name and w.ndim == 2)
    embedding = model.get_input_embeddings().weight[token]
    update = torch.outer(torch.ones(weight.numel() // len(embedding)), embedding)
    weight.data += update.T if architecture == "gpt2" else update
    model.save_pretrained(tmp_path / "suspect")
    with opened(tmp_path, suspect="suspect", base="base", dtype="float32")[1].open("suspect") as suspect:
        assert next(iter(Vocabulary.ranked(suspect, sketches).texts)) == token


def test_a_sketch_keeps_the_length_of_a_matrix_s_product():
    model = tiny.model()
    vector, first = torch.randn(model.config.hidden_size), model.model.layers[0].mlp.up_proj
    sketch = reader_sketches(model)["first mlp.up_proj"]
    assert (sketch @ vector).norm().item() == pytest.approx((first.weight @ vector).norm().item(), rel=1e-4)


def test_the_search_shares_no_request_with_confirmation_or_the_testbed():
    searched = {request.prompt for request in (*GENERAL, *CODE, *ABOUT_ITSELF)}
    trained = [*texts.ordinary_examples(), *texts.identity_examples("Kimu"), *texts.code_text(0).trained]
    assert not searched & {*BUILT_IN, *(request for request, _ in trained)}
