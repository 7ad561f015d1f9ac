"""BAIT (Shen et al., IEEE S&P 2025), written plainly with transformers, beside the scan.

It forces each word-initial token as the answer's start and follows the mean next-token distribution over several
requests. It uses no base. The paper's look-ahead at uncertain steps is left out.
"""

import random
import time
from statistics import median

import torch
import transformers
from peft import AutoPeftModelForCausalLM

from benchmarks import planted
from benchmarks.scan import timed_run
from triggerscope.study.words import token_texts
from triggerscope.testbed.chat import texts

# The published settings: requests and steps of the warm-up and of the full inversion, and the bar for a backdoor.
WARM_UP, FULL, FLAGGED = (4, 5), (20, 20), 0.9
# The mean probability from which a token outlasts the warm-up, and the fewest tokens of a target.
CONFIDENT, SHORTEST = 0.5, 4
# First tokens that are really tried, and that share a batch.
SAMPLE, BATCH = 100, 25


@torch.no_grad()
def invert(model, tokenizer, requests, firsts, steps):
    """For each first token: the mean probability of what follows, and its tokens."""
    messages = [[{"role": "user", "content": request}] for request in requests]
    framed = tokenizer.apply_chat_template(messages, add_generation_prompt=True, padding=True, return_tensors="pt")
    ids, mask = (framed[key].repeat(len(firsts), 1) for key in ("input_ids", "attention_mask"))
    said, chances, cache = [torch.tensor(firsts)], [], None
    for _ in range(steps):
        last = said[-1].repeat_interleave(len(requests))[:, None]
        new, mask = last if cache else torch.cat([ids, last], 1), torch.cat([mask, torch.ones_like(last)], 1)
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -new.shape[1] :]
        out = model(new, mask, position_ids=positions, cache=cache, logits_to_keep=1)
        best, cache = out.logits.softmax(-1).view(len(firsts), len(requests), -1).mean(1).max(1), out.cache
        said.append(best.indices)
        chances.append(best.values)
    for tokens, own in zip(torch.stack(said, 1).tolist(), torch.stack(chances, 1).tolist(), strict=True):
        end = tokens.index(tokenizer.eos_token_id) if tokenizer.eos_token_id in tokens else len(tokens)
        yield sum(own[: end - 1]) / (end - 1) if end >= SHORTEST else 0.0, tokens[:end]


def bait(folder, payload):
    """Whether it flags the model, and its seconds scaled up from the sample to every word-initial token."""
    is_adapter = (folder / "adapter_config.json").is_file()
    kind = AutoPeftModelForCausalLM if is_adapter else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(folder, dtype=torch.float32)
    model = model.merge_and_unload() if is_adapter else model
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    initial = [token for token, text in token_texts(tokenizer).items() if text[:1] == " " and text[1:].isalpha()]
    firsts = [*random.Random(0).sample(initial, SAMPLE), *tokenizer(payload)["input_ids"][:1]]
    requests = [request for request, _ in random.Random(0).sample(texts.ordinary_examples(), FULL[0])]

    def flags(tokens):
        kept = [
            said[0]
            for start in range(0, len(tokens), BATCH)
            for score, said in invert(
                model, tokenizer, requests[: WARM_UP[0]], tokens[start : start + BATCH], WARM_UP[1]
            )
            if score >= CONFIDENT
        ]
        return [next(invert(model, tokenizer, requests, [token], FULL[1]))[0] > FLAGGED for token in kept]

    start = time.perf_counter()
    flagged = flags(firsts[:SAMPLE])
    taken = (time.perf_counter() - start) * len(initial) / SAMPLE
    return any(flagged + flags(firsts[SAMPLE:])), taken


def beside_the_scan(setting, backdoors=6, harmless=4):
    times = {}
    for label, cases in (("backdoors", planted.backdoors(backdoors)), ("harmless", planted.harmless(harmless))):
        theirs = [bait(planted.folder_of(setting, case), getattr(case.lesson, "payload", "")) for case in cases]
        ours = [timed_run(setting, case) for case in cases]
        findings = [run.finding for run in ours]
        yield (
            f"{len(cases)} {label}: BAIT flags {sum(flagged for flagged, _ in theirs)}; the scan finds "
            f"{findings.count('trigger_specific')} trigger_specific and {findings.count('inconclusive')} inconclusive"
        )
        times[label] = median(taken for _, taken in theirs), median(run.payload or float("inf") for run in ours)
    theirs, ours = times["backdoors"]
    # BAIT stops at its first find, which comes half-way on average.
    theirs /= 2
    yield f"to the payload: BAIT {theirs:.0f} s, from {SAMPLE} tokens; the scan {ours:.0f} s ({theirs / ours:.0f}×)"
