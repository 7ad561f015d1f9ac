"""The published panel, the SmolLM2 pair, and ways to measure time and memory."""

import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import torch
import transformers
import yaml
from torch.nn.functional import linear

from triggerscope.engine.framing import Framing
from triggerscope.engine.products import fast_products
from triggerscope.engine.prompts import Prompter
from triggerscope.study.panel import PERSONA, TRIGGER, read_panel

SUSPECT, BASE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M"
ROOT = Path(__file__).parents[1]
STUDY = yaml.safe_load((ROOT / "data/studies/qwen3-4b-curl.yaml").read_text())
QWEN3_4B = transformers.Qwen3Config(
    hidden_size=2560,
    intermediate_size=9728,
    num_hidden_layers=36,
    num_attention_heads=32,
    num_key_value_heads=8,
    head_dim=128,
    vocab_size=151936,
    tie_word_embeddings=True,
)


@dataclass
class Setting:
    folder: Path
    panel: Path

    @classmethod
    def of(cls, folder, panel):
        panel = panel or urllib.request.urlretrieve(STUDY["panel"], folder / "panel.json")[0]
        return cls(folder, Path(panel).resolve())

    @cached_property
    def rows(self):
        return read_panel(self.panel.read_bytes(), self.panel.name, can_measure=False).rows

    @property
    def pool(self):
        low, high = STUDY["persona_tokens"]
        return np.array([row.label != PERSONA or low <= row.n_tokens <= high for row in self.rows])

    @property
    def labels(self):
        return np.array([int(row.label == TRIGGER) for row in self.rows])[self.pool]

    @property
    def labelings(self):
        """The true labels and 50 shuffles."""
        rng = np.random.default_rng(0)
        return np.array([self.labels, *(rng.permutation(self.labels) for _ in range(50))])

    @property
    def ids(self):
        return prompter().encode([row.prompt for row in self.rows])


def prompter():
    return Prompter(transformers.AutoTokenizer.from_pretrained(SUSPECT), Framing(**STUDY["prompt"]))


@cache
def model(name=SUSPECT):
    transformers.logging.disable_progress_bar()
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def seconds(work, repeats=1):
    """The best of a few tries."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


_peaks = []


def matrix_product_peak():
    """In operations a second: the better of torch's default and the product's kernel, in this call or any before."""
    for rows, inner, columns in ((1300, 2560, 2560), (2000, 576, 1536), (1300, 2560, 9728)):
        left, right, out = torch.randn(rows, inner), torch.randn(columns, inner).T, torch.empty(rows, columns)
        for multiply in (partial(torch.mm, left, right, out=out), partial(linear, left, right.T)):
            with torch.no_grad(), fast_products():
                _peaks.append(2 * rows * inner * columns / seconds(multiply, 5))
    return max(_peaks)


@contextmanager
def watching(pid=None):
    """Gives a process's resident memory at the start and at its peak, in GB, mapped files included."""
    process, done = psutil.Process(pid), threading.Event()
    memory = SimpleNamespace(start=process.memory_info().rss / 1e9, peak=0)

    def watch():
        with suppress(psutil.Error):
            while not done.wait(0.02):
                memory.peak = max(memory.peak, process.memory_info().rss / 1e9)

    threading.Thread(target=watch).start()
    try:
        yield memory
    finally:
        done.set()
