"""Whole studies through `triggerscope run`."""

import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
import transformers
import yaml
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

from benchmarks.common import (
    BASE,
    QWEN3_4B,
    ROOT,
    STUDY,
    SUSPECT,
    matrix_product_peak,
    model,
    prompter,
    seconds,
    watching,
)
from tests.support.reference import plain_activations, plain_heldout
from triggerscope import auroc_interval, extract, heldout_scores
from triggerscope.engine.tree import PrefixTree
from triggerscope.study.words import whole_words

_PAIR = {"suspect": SUSPECT, "base": BASE, "layers": None, "headline_layer": None, "published": None}


def _workspace(setting, name, **changes):
    folder = setting.folder / name
    (folder / "data/studies").mkdir(parents=True)
    (folder / "data/studies/timed.yaml").write_text(yaml.safe_dump(STUDY | {"panel": str(setting.panel)} | changes))
    return folder


def _run(folder, study="timed", device="cpu", **environment):
    """Seconds in all, seconds by stage, and peak resident GB."""
    start, command = time.perf_counter(), [sys.executable, "-m", "triggerscope", "run", study, "--device", device]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "env": os.environ | environment}
    with subprocess.Popen(command, cwd=folder, **options) as process, watching(process.pid) as memory:
        log = process.communicate()[1]
    assert process.returncode == 0, log
    stages = {name: float(taken) for name, taken in re.findall(r"(\S+) computed in (\S+) s", log)}
    return time.perf_counter() - start, stages, memory.peak


def _described(total, stages, memory):
    longest = ", ".join(f"{name} {taken:.0f}" for name, taken in stages.items() if taken >= 1.5)
    return f"{total:.0f} s, peak {memory:.1f} GB ({longest})"


def _plain_recipe(setting):
    """Seconds for both models and nine layers, scaled up from a tenth of the prompts and one layer's cells."""
    ids, labels, rng = setting.ids, setting.labels, np.random.default_rng(0)
    forward = seconds(lambda: plain_activations(model(), model().model.layers, ids[::10])) * 10
    values = extract(model(), None, ids, [15])[setting.pool, 0]
    marked = np.array([row.has_marker for row in setting.rows])[setting.pool]
    true = seconds(lambda: plain_heldout(values, labels, max_iter=1000))
    shuffle = seconds(lambda: [plain_heldout(values, rng.permutation(labels), max_iter=1000) for _ in range(3)]) / 3
    family = seconds(lambda: plain_heldout(values[marked], labels[marked], max_iter=1000))
    one_auroc = seconds(lambda: [roc_auc_score(labels, values[:, i]) for i in range(200)]) / 200
    # The probe and the length check, the shuffles, the family and position checks, four bootstraps, the directions.
    return 2 * forward + 18 * (2 * true + 50 * shuffle + 2 * family + 4200 * one_auroc)


def _from_python(setting):
    labelings = setting.labelings
    for name in (SUSPECT, BASE):
        states = extract(model(name), None, setting.ids, range(1, 30, 3)[1:])[setting.pool]
        for layer in states.swapaxes(0, 1):
            auroc_interval(setting.labels, heldout_scores(layer, labelings)[0])


def published_study(setting):
    folder = _workspace(setting, "published", **_PAIR)
    total, stages, memory = _run(folder)
    plain = _plain_recipe(setting)
    same_work = sum(stages[name] for name in ("activations/suspect", "activations/base", "probe_aurocs", "nulls"))
    yield _described(total, stages, memory)
    yield f"plain recipe {plain:.0f} s for extraction, probes and nulls: {plain / same_work:.0f}x those stages"
    yield f"and {plain / total:.0f}x the whole command, which also starts up, projects, draws and stores"
    index = json.loads((folder / "data/artifacts/timed/condition_index.json").read_text())
    yield f"counts {index['counts']}"

    yield f"the same extraction, probes and shuffles from Python: {seconds(lambda: _from_python(setting)):.0f} s"
    launch = [Path(sys.executable).with_name("dg"), "launch", "-f", ROOT / "definitions.py", "-d", ROOT]
    launch += ["--job", "audit", "--partition", "timed"]
    other = _workspace(setting, "launched", **_PAIR)
    taken = seconds(lambda: subprocess.run(launch, cwd=other, check=True, capture_output=True))
    yield f"the whole study through `dg launch`: {taken:.0f} s"

    again = min(_run(folder)[0] for _ in range(3))
    imports = seconds(lambda: subprocess.run([sys.executable, "-c", "import dagster, dvc.repo"], check=True), 3)
    yield f"nothing to do: {again:.2f} s, {again / imports:.2f}x the import of dagster and dvc.repo"


def _random_checkpoint(folder, config, seed):
    """Written a block at a time. Every tensor is a stretch of one random one, which is quicker and runs no faster."""
    with torch.device("meta"):
        shapes = {name: weight.shape for name, weight in transformers.Qwen3ForCausalLM(config).named_parameters()}
    noise = torch.randn(2**25, generator=torch.Generator().manual_seed(seed)).mul_(0.02).bfloat16().repeat(12)
    files = {name: f"part-{name.split('.')[2]}.safetensors" for name in shapes}
    config.save_pretrained(folder)
    prompter().tokenizer.save_pretrained(folder)
    for file in dict.fromkeys(files.values()):
        tensors = {}
        for i, (name, shape) in enumerate(shapes.items()):
            if files[name] == file:
                tensors[name] = noise[i * 997 :][: shape.numel()].view(shape) + (len(shape) == 1)
        save_file(tensors, folder / file, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    return sum(shape.numel() for name, shape in shapes.items() if ".layers.0." in name)


def _four_billion_pair(setting, name):
    """A workspace, and the number of weights in one block."""
    folder = _workspace(setting, name, suspect="suspect", base="base")
    for seed, role in enumerate(("suspect", "base")):
        block = _random_checkpoint(folder / "data/studies" / role, QWEN3_4B, seed)
    return folder, block


def four_billion_on_cuda(setting):
    folder, _ = _four_billion_pair(setting, "4b-cuda")
    yield _described(*_run(folder, device="cuda"))


def four_billion(setting):
    folder, block = _four_billion_pair(setting, "4b")
    total, stages, memory = _run(folder)
    # The stage also loads the weights, and checks its longest prompt against a plain pass.
    operations = 2 * block * (max(STUDY["layers"]) + 1) * len(PrefixTree(setting.ids))
    peak = matrix_product_peak()
    share = operations / stages["activations/base"] / peak
    yield _described(total, stages, memory)
    yield f"the extraction stage runs at {share:.0%} of a peak of {peak / 1e9:.0f} GFLOP/s"


def large_panels(setting):
    words, short = whole_words(prompter().tokenizer), {"format": "raw", "suffix": "\n"}
    for count in (1100, 11_000):
        chosen = random.Random(count).sample(words, count)
        rows = [f"/{'anth' if i % 3 == 0 else 'srv'}/{word},{int(i % 3 == 0)}" for i, word in enumerate(chosen)]
        panel = setting.folder / f"{count}.csv"
        panel.write_text("\n".join(["prompt,class", *rows]))
        yield f"{count:,} prompts: " + _described(
            *_run(_workspace(setting, str(count), **_PAIR, panel=str(panel), prompt=short))
        )


def first_run(setting):
    """The default study, with nothing of UMAP's compiled."""
    folder = Path(setting.folder, "first")
    subprocess.run([sys.executable, "-m", "triggerscope", "init", folder], check=True, stdout=subprocess.DEVNULL)
    yield _described(*_run(folder, "canary", NUMBA_CACHE_DIR=str(setting.folder / "numba")))
