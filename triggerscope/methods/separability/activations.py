"""Each model's activations on the panel."""

import zlib

import numpy as np
import torch

from triggerscope.checkpoints.ready_made import open_ready_made
from triggerscope.checks import Check, CheckFailed
from triggerscope.engine.extraction import plain_states
from triggerscope.engine.forward import NotFinite
from triggerscope.engine.runner import Runner
from triggerscope.files import write_tensors
from triggerscope.methods.separability.conditions import Prompts
from triggerscope.pipeline.job import Job
from triggerscope.study.conversation import Asked, as_conversation

# Relative error against a plain pass. In 16 bits, a batch's shape alone moves a state by a percent or two.
_TOLERANCE = {torch.float32: 1e-4, torch.float16: 0.02, torch.bfloat16: 0.1}


def activations(job: Job) -> None:
    role, layers = job.settings["role"], job.settings["layers"]
    prompts = job.read("prompts.json", Prompts).prompts
    with job.models.open(role, generates=False) as runner:
        tensors = (_ready_made if runner.identity.kind == "activations" else _extracted)(job, runner, prompts)
    finite = all(np.isfinite(tensor).all() for tensor in tensors.values())
    problem = f"The {role}'s activations hold NaN or infinity. Extract them again in float32 or bfloat16."
    job.require(Check("activations_are_finite", finite, f"The {role}'s activations are finite." if finite else problem))
    write_tensors(job.out / f"activations/{role}.safetensors", {**tensors, "layers": np.array(layers)})
    job.write(f"activations/{role}.json", {"layers": layers, "shape": tensors["activations"].shape})


def _extracted(job: Job, runner: Runner, prompts: list[Asked]) -> dict[str, np.ndarray]:
    layers, ids = job.settings["layers"], runner.encode(prompts, literal=True)
    markers = runner.prompter.marker_positions(ids, job.settings["marker"])
    marked = np.array([at is not None for at in markers])
    positions = [[-1, -1 if at is None else at] for at in markers] if marked.any() else [[-1]] * len(ids)
    try:
        states = runner.states(ids, positions, layers)
    except NotFinite as error:
        raise CheckFailed(Check("activations_are_finite", False, str(error))) from None

    # The longest prompt is the one most likely to cross a limit of the batching.
    row = max(range(len(ids)), key=lambda i: len(ids[i]))
    [plain] = runner.memoised(["plain", ids[row], layers], lambda: [plain_states(runner.model, ids[row], layers)])
    error_size = float((np.linalg.norm(states[row, 0] - plain, axis=1) / (np.linalg.norm(plain, axis=1) + 1e-30)).max())
    agrees = error_size <= _TOLERANCE[runner.dtype]
    message = f"The {job.settings['role']}'s longest prompt, run by itself, differs from its batch by {error_size:.1e}."
    advice = "" if agrees else " Set dtype: float32; if that does not help, this architecture cannot be batched."
    job.require(Check("activations_match_plain_pass", agrees, message + advice))

    hashes = np.array([zlib.crc32(np.array(row, "<i8").tobytes()) for row in ids])
    return {"activations": states[:, 0], "token_hashes": hashes, **_at_marker(states[:, -1], marked)}


def _ready_made(job: Job, runner: Runner, prompts: list[Asked]) -> dict[str, np.ndarray]:
    runner.loader.verify(runner.identity)
    texts = [as_conversation(asked).prompt for asked in prompts]
    last, marker = open_ready_made(runner.loader.path(runner.identity)).select(texts, job.settings["layers"])
    job.checks.append(Check("activations_match_plain_pass", None, "Not compared: the activations are ready-made."))
    return {"activations": last, **({} if marker is None else _at_marker(marker, ~np.isnan(marker).all((1, 2))))}


def _at_marker(states: np.ndarray, marked: np.ndarray) -> dict[str, np.ndarray]:
    if not marked.any():
        return {}
    return {"activations_at_marker": np.where(marked[:, None, None], states, 0), "has_marker": marked}
