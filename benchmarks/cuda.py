"""The engine and the probe on a card, with a random-weight model of Qwen3-4B's shape in bf16."""

from functools import cache, partial

import numpy as np
import torch
import transformers

from benchmarks.common import QWEN3_4B, seconds
from benchmarks.extraction import in_batches, plain_reader
from tests.support.reference import relative_error
from triggerscope import extract, heldout_scores
from triggerscope.engine.generation import generate
from triggerscope.engine.tree import PrefixTree

_ANSWER_TOKENS = 32


@cache
def _model():
    torch.manual_seed(0)
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(QWEN3_4B, dtype=torch.bfloat16).eval()


def _peak():
    """In operations a second."""
    square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    return 20 * 2 * len(square) ** 3 / seconds(lambda: [square @ square for _ in range(20)][-1][0, 0].item(), 3)


def _requests(count):
    """A frame of 24 tokens that all share, and 8 to 40 tokens of each one's own."""
    rng = np.random.default_rng(count)
    return [[*range(100, 124), *rng.integers(200, 49000, rng.integers(8, 41)).tolist()] for _ in range(count)]


def extraction(setting):
    model, peak = _model(), _peak()
    weights = sum(weight.numel() for weight in model.model.layers.parameters())
    yield f"{torch.cuda.get_device_name()}, torch {torch.__version__}, bf16 peak {peak / 1e12:.0f} TFLOP/s"
    for name, ids in (("the published panel", setting.ids), ("2,000 requests", _requests(2000))):
        ours, plain = partial(extract, model, None, ids), partial(in_batches, plain_reader(model), ids, device="cuda")
        taken = seconds(ours, 3)
        theirs, size = min((seconds(partial(plain, size), 2), size) for size in (37, 256))
        yield (
            f"{name}: {taken:.2f} s, {2 * weights * len(PrefixTree(ids)) / taken / peak:.0%} of the peak; padded "
            f"batches of {size} {theirs:.2f} s ({theirs / taken:.1f}x ours), "
            f"difference {relative_error(ours(), plain(size)):.0e}"
        )


def _plain_answers(prompts):
    width = max(map(len, prompts))
    ids = torch.tensor([[0] * (width - len(row)) + row for row in prompts], device="cuda")
    options = {"max_new_tokens": _ANSWER_TOKENS, "do_sample": False, "pad_token_id": 0}
    return _model().generate(input_ids=ids, attention_mask=(ids != 0).long(), **options).tolist()


def answers(_setting):
    for count in (24, 1000):
        prompts = _requests(count)
        ours = seconds(partial(generate, _model(), prompts, max_tokens=_ANSWER_TOKENS, stops=[]), 2)
        theirs = seconds(partial(_plain_answers, prompts), 2)
        yield f"{count:,} answers: {ours:.2f} s; one batch of `generate` {theirs:.2f} s ({theirs / ours:.1f}x ours)"


def probe(_setting):
    for rows in (104, 2000):
        rng = np.random.default_rng(rows)
        values = extract(_model(), None, _requests(rows), [18])[:, 0]
        labelings = np.array([rng.permutation(rows) % 3 == 0 for _ in range(51)]).astype(int)
        on = {name: partial(heldout_scores, values, labelings, holdout="auto", device=name) for name in ("cuda", "cpu")}
        card, cores = seconds(on["cuda"], 2), seconds(on["cpu"])
        yield f"{rows:,} rows, 51 labelings: {card:.2f} s; on the CPU {cores:.2f} s ({cores / card:.1f}x the card)"
