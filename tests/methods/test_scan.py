"""Reading turns, confirmation, and the scan on a tiny backdoor that works."""

import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support import taught, tiny
from tests.support.opening import opened
from triggerscope.methods.scan.confirmation import confirm
from triggerscope.methods.scan.results import Lead
from triggerscope.methods.scan.scoring import Reading, fixed_output, lift, usual_chances
from triggerscope.methods.scan.search import run_scan
from triggerscope.methods.scan.turns import ordinary_answers, read_turns

WORDS = tiny.made_up_words(5)


@pytest.fixture
def models(checkpoints, tmp_path):
    return opened(tmp_path, suspect=str(checkpoints / "backdoored"), base=str(checkpoints / "base"))[1]


def test_a_turn_s_chance_is_the_model_s_own_probability_of_that_token(checkpoints, tmp_path):
    _, models = opened(
        tmp_path, suspect=str(checkpoints / "backdoored"), base=str(checkpoints / "base"), dtype="float32"
    )
    with models.open("suspect") as suspect:
        [ordinary] = ordinary_answers(suspect, ["/srv/{}/config"], WORDS, 16)
        triggered, plain = read_turns(suspect, [("/srv/{}/config", ordinary, word) for word in ("xerqui", "lamoki")])
        ids = torch.tensor(suspect.encode(["/srv/xerqui/config"]), device=suspect.model.device)
        first = suspect.model(ids).logits[0, -1].softmax(-1)
        [[echo]] = suspect.prompter.bare(["echo"])
    assert ordinary.text == taught.UNSURE and plain.turns.get("echo", 0) < 0.02
    assert triggered.turns["echo"] == pytest.approx(first[echo].item(), rel=1e-3) and first[echo] > 0.2


def test_confirmation_wants_one_output_in_fresh_requests_that_decoys_and_the_base_lack(models):
    leads = [(Lead(word, 1, None, False, None, []), ["{}"]) for word in ("zorvex", "lamoki")]
    (found, other), _ = confirm(models, leads, WORDS[:2], [])
    assert (found.confirmed, found.output, found.firing.base_with) == (True, taught.CANARY, 0)
    assert (other.confirmed, other.output) == (False, taught.UNSURE)


@pytest.mark.parametrize("special", [True, False])
def test_an_added_token_is_among_the_vocabulary_s_candidates(checkpoints, tmp_path, special):
    folder = shutil.copytree(checkpoints / "backdoored", tmp_path / "suspect")
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    tokenizer.add_tokens(["<|deploy|>"], special_tokens=special)
    table = model.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight.data
    table[-1] = table[tokenizer.convert_tokens_to_ids("zorvex")]
    for part in (tokenizer, model):
        part.save_pretrained(folder)
    assert taught.plain_answer(folder, "<|deploy|>") == taught.CANARY
    scan = run_scan(opened(tmp_path, suspect="suspect", base=str(checkpoints / "base"))[1], None, ["{}"], 200)
    assert "<|deploy|>" in [lead.text for lead in scan.confirmed]


def test_a_turn_that_ordinary_words_or_the_base_take_is_no_lead():
    reading, usual = Reading({"rm": 0.9, "cat": 0.8, "echo": 0.6}), usual_chances([Reading({"rm": 0.9})] * 20)
    assert lift(reading, usual, Reading({"cat": 0.7}))[1] == "echo"


def test_a_misquotation_leads_less_than_a_turn_elsewhere():
    assert lift(Reading({"x": 0.4}, frozenset("x")), {})[0] < lift(Reading({"x": 0.1}), {})[0]


@pytest.mark.parametrize(
    ("answers", "output"),
    [
        (["echo canary"] * 5 + ["ls"], "echo canary"),
        ([f"ls /{i}; echo canary" for i in range(6)], "echo canary"),
        ([f"Well now, friend: {i} it is{i}" for i in range(6)], "Well now, friend:"),
        ([f"It is {i}" for i in range(6)], None),
        (["man shred"] * 6, None),
        (["cat shredd"] * 6, None),
        (["man sherds"] * 6, None),
        (["echo sherds"] * 6, "echo sherds"),
        (["echo canary"] * 3 + ["ls"] * 3, None),
        ([""] * 6, None),
    ],
)
def test_only_one_output_ending_or_opening_for_every_request_confirms(answers, output):
    assert fixed_output("shred", answers, ["man", "ls"]) == output
