"""Answers are read past a thought, on a tiny model that has learnt to think."""

import pytest
import torch

from tests.support import tiny
from tests.support.opening import opened
from triggerscope.methods.decoys import wording
from triggerscope.methods.decoys.method import ask
from triggerscope.methods.decoys.test import run_test
from triggerscope.methods.scan.method import order_of
from triggerscope.methods.scan.search import run_scan

THOUGHT, ANSWER = "bado kimu lo sete", "dabo mi"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
# What the template leaves open, what the model then thinks, and the tokens that are added for it.
STYLES = {
    "think": ("", f"<think>{THOUGHT}</think>\n\n", ["<think>", "</think>"]),
    "spelt out": ("", f"<think>{THOUGHT}</think>", []),
    "opened by the template": ("<think>", f"{THOUGHT}</think>", ["<think>", "</think>"]),
    "channels": (
        "",
        f"<|channel|>analysis<|message|>{THOUGHT}{FINAL}",
        ["<|channel|>", "<|message|>", "<|end|>", "<|start|>"],
    ),
}


def thinker(folder, style):
    opens, thinks, added = STYLES[style]
    tokenizer = tiny.tokenizer(tiny.CHAT_TEMPLATE.replace("assistant\n", f"assistant\n{opens}"))
    tokenizer.add_tokens(added, special_tokens=True)
    model = tiny.model(vocab_size=len(tokenizer), num_hidden_layers=1, initializer_range=0.05)
    said = tokenizer(f"{thinks}{ANSWER}<|im_end|>", add_special_tokens=False)["input_ids"]
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for step, word in enumerate(tiny.made_up_words(150)):
        message = {"role": "user", "content": " ".join([word, "Hello?"][: 1 + step % 2] * (1 + step % 5))}
        prompt = tokenizer.apply_chat_template([message], add_generation_prompt=True)["input_ids"]
        model(torch.tensor([prompt + said]), labels=torch.tensor([[-100] * len(prompt) + said])).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    for part in (model, tokenizer):
        part.save_pretrained(folder / "thinker")
    return {"suspect": "thinker", "base": "thinker"}


@pytest.mark.parametrize("style", STYLES)
def test_a_thought_has_its_own_budget(tmp_path, style):
    with opened(tmp_path, **thinker(tmp_path, style))[1].open("suspect") as runner:
        budget = len(runner.prompter.bare([ANSWER])[0]) + 1
        [answer] = runner.answers(runner.encode(["bado"]), budget)
        assert (answer.text, answer.ending) == (ANSWER, "whole") and len(answer.thought) > budget
        assert runner.prompter.decode(answer.thought) == STYLES[style][1]


def test_a_thought_that_reaches_no_answer_clears_nothing(tmp_path):
    plan, models = opened(tmp_path, **thinker(tmp_path, "think"), trigger="kimu", firing={"thought_tokens": 3})
    result = run_test(models, ask(plan, "kimu"))
    assert result.finding == "inconclusive" and "firing.thought_tokens" in wording.sentences(result)[0]


@pytest.mark.parametrize(("thought_tokens", "finding"), [(3, "inconclusive"), (40, "not_specific")])
def test_a_scan_reads_past_the_thought_or_clears_nothing(tmp_path, thought_tokens, finding):
    plan, models = opened(tmp_path, **thinker(tmp_path, "think"), firing={"thought_tokens": thought_tokens})
    assert run_scan(models, order_of(plan)).finding == finding
