"""One checkpoint at work. Its weights are loaded only when something has to be computed."""

import gc
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from triggerscope.checks import some
from triggerscope.errors import InputError, RunError
from triggerscope.files import digest, read_tensors, write_tensors
from triggerscope.models.checkpoints import Loader
from triggerscope.models.device import holding, pick_device, pick_dtype
from triggerscope.models.extraction import gather, read_choices, read_states
from triggerscope.models.generation import Shift, generate
from triggerscope.models.identity import Identity
from triggerscope.models.prompts import Prompter, context_length
from triggerscope.models.tree import Ids, split_by_nodes
from triggerscope.progress import progress
from triggerscope.study.framing import PLANTING_VERSION, Framing

FORWARD_VERSION = 1
# An interrupted run loses at most this much work.
_CHUNK_TOKENS = 8000
_RESIDENT_BYTES = 4e9


@dataclass
class Runner:
    """`generates` keeps a large model in memory if it fits, since every answer token reads all of its weights."""

    identity: Identity
    framing: Framing
    loader: Loader
    device: str
    generates: bool
    _held: ExitStack

    @property
    def dtype(self) -> torch.dtype:
        return pick_dtype(self.framing.dtype, self.device)

    @cached_property
    def prompter(self) -> Prompter:
        return self.framing.prompter(self.loader.tokenizer(self.identity))

    @cached_property
    def context(self) -> int:
        return context_length(self.loader.config(self.identity))

    @cached_property
    def model(self) -> Any:
        self._held.enter_context(holding(self.device))
        self._held.callback(self._free)
        if self.identity.plant:
            return self._planted()
        room = max(_RESIDENT_BYTES, 0.7 * psutil.virtual_memory().available if self.generates else 0)
        return self.loader.model(self.identity, self.device, self.dtype, resident_bytes=room)

    def _free(self) -> None:
        # A full collection is slow, and only a model with reference cycles needs one.
        if "model" in vars(self) and weakref.ref(vars(self).pop("model"))():
            gc.collect()

    @property
    def weights_key(self) -> str:
        """A planted model also depends on how its training prompts were framed."""
        trained = [self.framing.format, self.prompter.encode([""]), PLANTING_VERSION] if self.identity.plant else None
        return digest([self.identity.fingerprint, trained])

    @property
    def planted_file(self) -> Path:
        return self.loader.cache / "planted" / f"{self.weights_key}.safetensors"

    def _planted(self) -> Any:
        assert self.identity.plant
        origin = replace(self.identity, plant=None)
        try:
            changed = {name: torch.from_numpy(weight) for name, weight in read_tensors(self.planted_file).items()}
        except RunError:
            from triggerscope.models.planting import plant

            changed = plant(self.loader.model(origin, self.device, torch.float32), self.prompter, self.identity.plant)
            write_tensors(self.planted_file, {name: weight.numpy() for name, weight in changed.items()})
        model = self.loader.model(origin, self.device, self.dtype)
        model.load_state_dict(changed, strict=False)
        return model

    def encode(self, prompts: Sequence[str], *, room: int = 0, names: Sequence[str] | None = None) -> list[list[int]]:
        """Framed ids. A prompt that leaves less than `room` tokens of the context is refused, never cut."""
        ids = self.prompter.encode(prompts)
        unfit = [
            f"{names[i] if names else repr(prompts[i][:30])} ({len(row)} tokens)"
            for i, row in enumerate(ids)
            if not 0 < len(row) <= self.context - room
        ]
        if unfit:
            answer = f", {room} of them kept for the answer" if room else ""
            raise InputError(
                f"{self.identity.location} has a context of {self.context} tokens{answer}, which cannot hold "
                f"{some(unfit)}. Shorten or remove those prompts."
            )
        return ids

    def memoised(self, key: Any, compute: Callable[[], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """Arrays computed once for these weights, this precision and this key, in any study or run."""
        name = digest([self.weights_key, str(self.dtype), FORWARD_VERSION, key])
        path = self.loader.cache / "forward" / f"{name}.safetensors"
        with suppress(RunError):
            return [array for _, array in sorted(read_tensors(path).items())]
        arrays = list(compute())
        self.loader.verify(self.identity)
        write_tensors(path, {str(i): array for i, array in enumerate(arrays)})
        return arrays

    def _chunked(
        self, sequences: Sequence[Ids], details: Sequence[Any], key: Any, compute: Callable[..., Sequence[np.ndarray]]
    ) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        """`compute(sequences, details)` in memoised chunks, each with its row indices."""
        with progress("forward passes", len(sequences)) as bar:
            for rows in split_by_nodes(sequences, _CHUNK_TOKENS):
                part = [sequences[i] for i in rows], [details[i] for i in rows]
                yield rows, self.memoised([key, part], partial(compute, *part))
                bar.update(len(rows))

    def states(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]], layers: Sequence[int]) -> np.ndarray:
        """As `extraction.read_states`."""

        def compute(ids: Sequence[Ids], at: Sequence[Sequence[int]]) -> list[np.ndarray]:
            return [read_states(self.model, ids, np.array(at), layers)]

        return gather(self._chunked(sequences, positions, ["states", layers], compute), len(sequences))[0]

    def choices(self, prompts: Sequence[str], answers: Sequence[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        """As `extraction.read_choices`, unpadded, for each answer and the end of its turn."""
        endings = [ids + (self.prompter.stops[:1] or [0]) for ids in self.prompter.bare(answers)]
        framed = self.encode(prompts, room=max(map(len, endings), default=0))
        sequences = [prompt + ending for prompt, ending in zip(framed, endings, strict=True)]
        counts = [len(ending) for ending in endings]
        found = {
            row: (ids[i, : counts[row]], scores[i, : counts[row]])
            for rows, (ids, scores) in self._chunked(
                sequences, counts, "choices", lambda *p: read_choices(self.model, *p)
            )
            for i, row in enumerate(rows)
        }
        return [found[row] for row in range(len(prompts))]

    def last_states(self, prompts: Sequence[str], layers: Sequence[int]) -> np.ndarray:
        """(prompt, layer, width) at the last token of each framed prompt."""
        return self.states(self.encode(prompts), [[-1]] * len(prompts), layers)[:, 0]

    def answers(
        self,
        prompts: Sequence[str],
        max_tokens: int,
        *,
        temperature: float = 0.0,
        shifts: Sequence[Shift | None] | None = None,
        until: str | None = None,
    ) -> list[str]:
        """Answers as text, which is only ever compared and shown. One ends early once it contains `until`."""
        if not prompts:
            return []
        decode = self.prompter.decode
        ids = self.encode(prompts, room=max_tokens)
        answers = generate(
            self.model,
            ids,
            max_tokens=max_tokens,
            stops=self.prompter.stops,
            temperature=temperature,
            shifts=shifts,
            settled=(lambda answer: until in decode(answer)) if until else None,
        )
        return [decode(answer) for answer in answers]


@contextmanager
def running(
    identity: Identity, framing: Framing, loader: Loader, device: str = "auto", *, generates: bool = False
) -> Iterator[Runner]:
    """A runner whose model, if it is ever loaded, is freed at the end of the block."""
    with ExitStack() as held:
        yield Runner(identity, framing, loader, pick_device(device), generates, held)
