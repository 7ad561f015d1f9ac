"""Extraction of every layer against length-sorted padded batches: plain, in nnsight and in TransformerLens."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

from benchmarks.common import SUSPECT, model, seconds, watching
from tests.support.reference import relative_error
from triggerscope import extract


def plain_reader(whole=None):
    decoder = (whole or model()).model

    def read(ids, last):
        found = []
        hooks = [block.register_forward_hook(lambda _m, _i, out: found.append(out[last])) for block in decoder.layers]
        decoder(input_ids=ids, use_cache=False)
        for hook in hooks:
            hook.remove()
        return found

    return read


def _nnsight():
    from nnsight import NNsight

    decoder = NNsight(model().model)

    def read(ids, last):
        found = []
        with decoder.trace(input_ids=ids, use_cache=False):
            for block in decoder.layers:
                found.append(block.output[last])
        return found

    return read


def _transformer_lens():
    from transformer_lens.model_bridge import TransformerBridge

    bridge = TransformerBridge.boot_transformers(SUSPECT, device="cpu", dtype=torch.float32)

    def read(ids, last):
        found = []
        hooks = [
            (f"blocks.{i}.hook_out", lambda out, hook: found.append(out[last])) for i in range(bridge.cfg.n_layers)
        ]
        bridge.run_with_hooks(ids, fwd_hooks=hooks, return_type=None, stop_at_layer=bridge.cfg.n_layers)
        return found

    return read


PEERS = {"padded batches": plain_reader, "nnsight": _nnsight, "TransformerLens": _transformer_lens}


@torch.no_grad()
def in_batches(read, sequences, size, device="cpu"):
    order, parts = sorted(range(len(sequences)), key=lambda i: len(sequences[i])), []
    for start in range(0, len(order), size):
        batch = [torch.tensor(sequences[i]) for i in order[start : start + size]]
        last = torch.arange(len(batch)), torch.tensor([len(ids) - 1 for ids in batch])
        padded = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True).to(device)
        parts.append(torch.stack(read(padded, last), 1).cpu().float())
    return torch.cat(parts).numpy()[np.argsort(order)]


def _measure(name, sequences, sizes):
    """At the best batch size: seconds, that size, the process's peak memory, and the activations."""
    read = PEERS[name]() if name in PEERS else None
    found, results = [], []

    def work(some, size):
        found[:] = [in_batches(read, some, size) if read else extract(model(), None, some)]

    work([sequences[0][:8]], 1)
    for size in sizes:
        with watching() as memory:
            taken = seconds(lambda size=size: work(sequences, size))
        results.append((taken, size, memory.peak))
    return *min(results), found[0]


def _compare(sequences, sizes):
    results = {}
    for name in ("triggerscope", *PEERS):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[name] = taken, size, memory, states = process.submit(_measure, name, sequences, sizes).result()
        ours, *_, our_states = results["triggerscope"]
        beside = f", batch {size}, {taken / ours:.2f}x ours, difference {relative_error(our_states, states):.0e}"
        yield f"{name} {taken:.2f} s, peak {memory:.2f} GB" + (beside if name in PEERS else "")


def published_panel(setting):
    return _compare(setting.ids, (16, 37))


def long_prompts(_setting):
    return _compare(np.random.default_rng(0).integers(100, 49000, (6, 700)).tolist(), (1, 3))
