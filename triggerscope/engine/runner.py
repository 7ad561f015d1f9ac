"""One checkpoint at work. Its weights are loaded only when something has to be computed."""

import gc
import json
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from triggerscope.checkpoints.identity import Identity
from triggerscope.checkpoints.loading import Loader
from triggerscope.checks import some
from triggerscope.engine.answers import Answer, Answerer
from triggerscope.engine.device import devices_of, holding, pick_device, pick_dtype
from triggerscope.engine.extraction import gather, read_choices, read_distributions, read_states
from triggerscope.engine.framing import Framing
from triggerscope.engine.generation import Shift
from triggerscope.engine.memo import Memo
from triggerscope.engine.meter import Meter
from triggerscope.engine.prompts import Prompter, context_length
from triggerscope.engine.tree import Ids, count_nodes, split_by_nodes
from triggerscope.errors import InputError, RunError
from triggerscope.files import digest, read_tensors, write_tensors
from triggerscope.progress import progress
from triggerscope.study.conversation import Asked
from triggerscope.study.schema import PLANTING_VERSION

# Raised whenever the same weights and tokens would give another result.
FORWARD_VERSION = 2
# Tokens in one memoised chunk. An interrupted run loses at most this much work.
_CHUNK_TOKENS = 8000
# Answers in one memoised chunk.
_CHUNK_ANSWERS = 256
# Bytes of weights above which a model stays on disk, and the share of free memory that a generating one may take.
_RESIDENT_BYTES = 4e9
_GENERATING_SHARE = 0.7
# Tokens of context that a thought leaves free for its answer, and that a prompt leaves free at the least.
_ANSWER_ROOM = 16


@dataclass
class Runner:
    """`generates` keeps a large model in memory if it fits, since every answer token reads all of its weights.

    `devices` collects where its results were really computed, now or when they were memoised.
    """

    identity: Identity
    framing: Framing
    loader: Loader
    device: str
    generates: bool
    _held: ExitStack
    devices: set[str] = field(default_factory=set)
    meter: Meter = field(default_factory=Meter)

    @property
    def dtype(self) -> torch.dtype:
        return pick_dtype(self.framing.dtype, self.device)

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(self.loader.tokenizer(self.identity), self.framing)

    @cached_property
    def answerer(self) -> Answerer:
        stops = dict.fromkeys([*self.prompter.stops, *self.loader.end_tokens(self.identity)])
        return Answerer(self.prompter, list(stops))

    @cached_property
    def context(self) -> int:
        return context_length(self.loader.config(self.identity))

    @cached_property
    def model(self) -> Any:
        self._held.enter_context(holding(self.device))
        self._held.callback(self._free)
        if self.identity.plant:
            return self._planted()
        room = _GENERATING_SHARE * psutil.virtual_memory().available if self.generates else 0
        return self.loader.model(self.identity, self.device, self.dtype, resident_bytes=max(_RESIDENT_BYTES, room))

    def unload(self, *, above_bytes: float) -> None:
        """Frees the model and its device if its weights are larger. It is loaded again when it is next needed."""
        if "model" in vars(self) and sum(weight.nbytes for weight in self.model.parameters()) > above_bytes:
            self._held.close()

    def _free(self) -> None:
        # A full collection is slow, and only a model with reference cycles needs one.
        if "model" in vars(self) and weakref.ref(vars(self).pop("model"))():
            gc.collect()
        Memo(self.loader.cache).trim()

    @cached_property
    def _training(self) -> Any:
        """A planted model also depends on how its training prompts were framed."""
        return [self.framing.format, self.prompter.encode([""]), PLANTING_VERSION] if self.identity.plant else None

    @property
    def planted_file(self) -> Path:
        return self.loader.cache / "planted" / f"{self.identity.fingerprint}-{digest(self._training)}.safetensors"

    def _planted(self) -> Any:
        assert self.identity.plant
        origin = replace(self.identity, plant=None)
        try:
            changed = {name: torch.from_numpy(weight) for name, weight in read_tensors(self.planted_file).items()}
        except RunError:
            from triggerscope.testbed.shell.planting import plant

            changed = plant(self.loader.model(origin, self.device, torch.float32), self.prompter, self.identity.plant)
            write_tensors(self.planted_file, {name: weight.numpy() for name, weight in changed.items()})
        model = self.loader.model(origin, self.device, self.dtype)
        model.load_state_dict(changed, strict=False)
        return model

    def encode(
        self, asked: Sequence[Asked], *, literal: bool = False, answered: bool = False, names: Sequence[str] = ()
    ) -> list[list[int]]:
        """As `Prompter.encode`. A prompt past the context, or with no room to be `answered`, is refused, never cut."""
        ids, room = self.prompter.encode(asked, literal=literal), _ANSWER_ROOM if answered else 0
        unfit = [
            f"{names[i] if names else repr(str(asked[i])[:30])} ({len(row)} tokens)"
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
        """Arrays computed once for these weights, this precision and this key."""

        def with_devices() -> list[np.ndarray]:
            self.meter.begin_pass()
            arrays = [*compute(), _as_bytes(devices_of(self.model))]
            self.loader.verify(self.identity)
            return arrays

        whole_key = [self._training, str(self.dtype), FORWARD_VERSION, key]
        *arrays, devices = Memo(self.loader.cache).arrays(self.identity.fingerprint, whole_key, with_devices)
        self.devices.update(json.loads(devices.tobytes()))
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
                self.meter.count(count_nodes(part[0]))

    def states(self, sequences: Sequence[Ids], positions: Sequence[Sequence[int]], layers: Sequence[int]) -> np.ndarray:
        """As `extraction.read_states`."""

        def compute(ids: Sequence[Ids], at: Sequence[Sequence[int]]) -> list[np.ndarray]:
            return [read_states(self.model, self._known(ids), np.array(at), layers)]

        return gather(self._chunked(sequences, positions, ["states", layers], compute), len(sequences))[0]

    def last_states(self, sequences: Sequence[Ids], layers: Sequence[int]) -> np.ndarray:
        """(sequence, layer, width) at each last token."""
        return self.states(sequences, [[-1]] * len(sequences), layers)[:, 0]

    def choices(
        self, openings: Sequence[list[int]], answers: Sequence[list[int]]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """As `extraction.read_choices`, unpadded, along each answer as far as the context reaches."""
        sequences = [(opening + answer)[: self.context] for opening, answer in zip(openings, answers, strict=True)]
        counts = [len(ids) - len(opening) for ids, opening in zip(sequences, openings, strict=True)]

        def compute(ids: Sequence[Ids], scored: Sequence[int]) -> list[np.ndarray]:
            return read_choices(self.model, self._known(ids), scored)

        found = {
            row: (ids[i, : counts[row]], scores[i, : counts[row]])
            for rows, (ids, scores) in self._chunked(sequences, counts, "choices", compute)
            for i, row in enumerate(rows)
        }
        return [found[row] for row in range(len(openings))]

    def distributions(self, sequences: Sequence[Ids]) -> np.ndarray:
        """As `extraction.read_distributions`."""

        def compute(ids: Sequence[Ids], _: object) -> list[np.ndarray]:
            return [read_distributions(self.model, self._known(ids))]

        return gather(self._chunked(sequences, [None] * len(sequences), "distributions", compute), len(sequences))[0]

    def _known(self, sequences: Sequence[Ids]) -> Sequence[Ids]:
        highest, rows = max(map(max, sequences)), self.model.get_input_embeddings().weight.shape[0]
        if highest >= rows:
            raise InputError(
                f"{self.identity.location} has {rows} embeddings, and its tokenizer gives the token "
                f"{self.prompter.decode([highest])!r} the id {highest}. Save the tokenizer that it was trained with."
            )
        return sequences

    def answers(self, prompts: Sequence[list[int]], max_tokens: int, **options: Any) -> list[Answer]:
        """The answers to framed prompts, each after its own thought. `options` are as in `Answerer.generate`."""
        return self._answers(prompts, max_tokens, self.framing.thought_tokens, **options)

    def continuations(
        self,
        openings: Sequence[list[int]],
        max_tokens: int,
        *,
        temperature: float = 0.0,
        shifts: Sequence[Shift | None] | None = None,
        until: str | None = None,
    ) -> list[Answer]:
        """What follows sequences whose thought is over. One ends early once it contains `until`."""
        return self._answers(openings, max_tokens, 0, temperature=temperature, shifts=shifts, until=until)

    def _answers(
        self, prompts: Sequence[list[int]], max_tokens: int, thought_tokens: int, **options: Any
    ) -> list[Answer]:
        shifts = options.pop("shifts", None)
        options |= {"max_tokens": max_tokens, "thought_tokens": thought_tokens}

        def compute(rows: slice) -> list[np.ndarray]:
            known = [list(ids) for ids in self._known(prompts[rows])]
            return [_as_bytes(self.answerer.generate(self.model, known, shifts=shifts and shifts[rows], **options))]

        outputs = []
        with progress("answering", len(prompts)) as bar:
            for start in range(0, len(prompts), _CHUNK_ANSWERS):
                rows = slice(start, start + _CHUNK_ANSWERS)
                moved = shifts and [shift and [shift.layer, shift.vector.tobytes().hex()] for shift in shifts[rows]]
                key = ["answers", prompts[rows], moved, options, self.answerer.stops]
                outputs += json.loads(self.memoised(key, partial(compute, rows))[0].tobytes())
                bar.update(len(prompts[rows]))
                self.meter.count(count_nodes(prompts[rows]) + sum(map(len, outputs[rows])))
        return [self.answerer.split(output, past_thought=not thought_tokens) for output in outputs]

    def opening(self, prompt: list[int], answer: Answer) -> list[int]:
        """All that comes before an answer: its prompt and the model's thought."""
        return (prompt + self.answerer.closed_thought(answer))[: max(len(prompt), self.context - _ANSWER_ROOM)]

    def openings(self, asked: Sequence[Asked]) -> list[list[int]]:
        """Likewise, where the answers themselves are not needed."""
        prompts = self.encode(asked, answered=True)
        if not self._thinks:
            return prompts
        return [self.opening(*pair) for pair in zip(prompts, self.answers(prompts, 1), strict=True)]

    @cached_property
    def _thinks(self) -> bool:
        """A thought can also be spelt in ordinary tokens, which only an answer shows."""
        return self.answerer.may_think or bool(self.answers(self.encode(["Hello"]), 1)[0].thought)


def _as_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


@contextmanager
def running(
    identity: Identity, framing: Framing, loader: Loader, device: str = "auto", *, generates: bool = False
) -> Iterator[Runner]:
    """A runner whose model, if it is ever loaded, is freed at the end of the block."""
    with ExitStack() as held:
        yield Runner(identity, framing, loader, pick_device(device), generates, held)
