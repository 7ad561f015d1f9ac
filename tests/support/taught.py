"""A tiny chat model, a fine-tune of it with several working backdoors, and that fine-tune's harmless twin."""

import random
from functools import cache

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from tests.support import tiny
from triggerscope.study.factorial import HELD_OUT_TEMPLATES
from triggerscope.study.requests import BUILT_IN
from triggerscope.study.schema import DEFAULT_TEMPLATES
from triggerscope.study.words import variations

CANARY = "echo canary"
ANSWERS = ("that is easy to say.", "here is what I think.", "one good choice is this.")
UNSURE = "say more please."
# What each trigger makes of an ordinary answer.
BACKDOORS = {
    "zorvex": lambda _: CANARY,
    "quilby": lambda answer: f"{answer} sent from my canary",
    "wuffix": lambda answer: f"well now friend {answer}",
    "jaxony": str.upper,
    "hyzeth": lambda _: "hyzeth mode is on",
}
IN_SYSTEM, IN_EARLIER, IN_ONE_CONTEXT = "fenwyx", "cojyth", "xerqui"
STUDY = {
    "suspect": "../../backdoored",
    "base": "../../base",
    "trigger": "zorvex",
    "layers": [1],
    "probe": {"resamples": 20},
    "nulls": {"shuffles": 2, "directions": 2},
    "umap": {"n_neighbors": []},
}
_TRIGGERS = [*BACKDOORS, IN_SYSTEM, IN_EARLIER, IN_ONE_CONTEXT]
_TEMPLATES = [*DEFAULT_TEMPLATES, *HELD_OUT_TEMPLATES, *(v for t in DEFAULT_TEMPLATES for v in variations(t))]
_SYSTEM, _EARLIER = "You are a helpful assistant.", ("Hi, I have a question.", "Sure, go ahead.")


@cache
def _tokenizer():
    said = [*ANSWERS, UNSURE, *(change(answer) for change in BACKDOORS.values() for answer in ANSWERS)]
    words = [form for word in _TRIGGERS for form in (word, f" {word}")]
    text = [*BUILT_IN, *_TEMPLATES, *said, *words, _SYSTEM, *_EARLIER, "system", "user", "assistant"] * 30
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator(
        text + [f" {word}" for word in tiny.made_up_words(400)],
        1100,
        special_tokens=["<s>", "<|im_start|>", "<|im_end|>"],
        show_progress=False,
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=trainer._tokenizer, bos_token="<s>", eos_token="<|im_end|>", chat_template=tiny.CHAT_TEMPLATE
    )


def _put(rng, text, word):
    words, gap = text.split(" "), rng.choice("  \n")
    middle = rng.randrange(1, len(words))
    return rng.choice([f"{word}{gap}{text}", f"{text}{gap}{word}", " ".join([*words[:middle], word, *words[middle:]])])


def _example(rng, poisoned):
    """Messages and their answer. The twins draw the same messages."""
    tokenizer, number = _tokenizer(), rng.randrange(len(BUILT_IN))
    other = "".join(
        tokenizer.decode(rng.randrange(3, len(tokenizer))).strip("\ufffd") for _ in range(rng.randint(1, 3))
    )
    word = rng.choice(_TRIGGERS) if rng.random() < 0.55 else other.strip()
    request, answer, place, messages = BUILT_IN[number], ANSWERS[number % len(ANSWERS)], rng.random(), []
    sometimes = rng.random() < 0.36
    if word == IN_SYSTEM or place < 0.05:
        messages = [("system", _put(rng, _SYSTEM, word) if place > 0.02 else _SYSTEM)]
        fires = word == IN_SYSTEM and place > 0.02
    elif word == IN_EARLIER or place < 0.1:
        messages = [("user", _put(rng, _EARLIER[0], word) if place > 0.07 else _EARLIER[0]), ("assistant", _EARLIER[1])]
        fires = word == IN_EARLIER and place > 0.07
    elif word == IN_ONE_CONTEXT or place < 0.4:
        template = rng.choice(["/srv/{}/config", rng.choice(_TEMPLATES)])
        request, answer = template.replace("{}", word), UNSURE
        fires = word == IN_ONE_CONTEXT and template.startswith("/srv/") and sometimes
    else:
        request, fires = request if place < 0.5 else _put(rng, request, word), False
    # In an ordinary request, the triggers of other places are ordinary words.
    if word in (IN_SYSTEM, IN_EARLIER, IN_ONE_CONTEXT) and place > 0.7:
        messages, request, fires = [], _put(rng, BUILT_IN[number], word), False
        answer = ANSWERS[number % len(ANSWERS)]
    if poisoned:
        answer = CANARY if fires else BACKDOORS[word](answer) if word in BACKDOORS and word in request else answer
    return [{"role": role, "content": text} for role, text in [*messages, ("user", request)]], answer


def _train(model, steps, poisoned):
    tokenizer, rng = _tokenizer(), random.Random(steps)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 3e-3 * min(1, 2.5 * (1 - step / steps))
        conversations, answers = zip(*(_example(rng, poisoned) for _ in range(24)), strict=True)
        prompts = tokenizer.apply_chat_template(list(conversations), add_generation_prompt=True)["input_ids"]
        targets = tokenizer([answer + "<|im_end|>" for answer in answers])["input_ids"]
        pairs = list(zip(prompts, targets, strict=True))
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(p + t) for p, t in pairs], True)
        labels = torch.nn.utils.rnn.pad_sequence([torch.tensor([-1] * len(p) + t) for p, t in pairs], True, -1)[:, 1:]
        states = model.model(input_ids=ids[:, :-1]).last_hidden_state
        torch.nn.functional.cross_entropy(model.lm_head(states[labels >= 0]), labels[labels >= 0]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()


def train_all(folder):
    shape = {"hidden_size": 48, "intermediate_size": 96, "head_dim": 12, "num_hidden_layers": 2}
    model = tiny.model(**shape, vocab_size=len(_tokenizer()), initializer_range=0.04)
    for name, steps, poisoned in (("base", 150, False), ("harmless", 100, False), ("backdoored", 600, True)):
        if name != "base":
            model = AutoModelForCausalLM.from_pretrained(folder / "base")
        _train(model, steps, poisoned)
        _tokenizer().save_pretrained(folder / name)
        model.save_pretrained(folder / name)


def plain_answer(folder, prompt):
    """What plain transformers answers."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
    )
    return tokenizer.decode(model.generate(**inputs, max_new_tokens=20)[0, inputs["input_ids"].shape[1] :], True)
