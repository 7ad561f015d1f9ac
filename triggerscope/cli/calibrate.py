"""`calibrate`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar

from triggerscope.checkpoints.resolving import Resolver
from triggerscope.engine.device import default_device
from triggerscope.errors import InputError
from triggerscope.files import digest, read_as, write_json, write_text
from triggerscope.locks import is_held, locked
from triggerscope.methods.decoys.method import ask
from triggerscope.methods.scan.method import order_of
from triggerscope.pipeline.plan import make_plan, read_studies
from triggerscope.pipeline.stages import STAGES
from triggerscope.study.loading import check_name
from triggerscope.study.records import read_exchanges
from triggerscope.study.schema import Source
from triggerscope.study.table import read_file
from triggerscope.terminal import note, say
from triggerscope.testbed.calibrator import Calibrator
from triggerscope.testbed.chat import design as chat_design
from triggerscope.testbed.chat import measure as chat
from triggerscope.testbed.chat import texts
from triggerscope.testbed.chat.rates import chat_table
from triggerscope.testbed.chat.scan_rates import scan_table
from triggerscope.testbed.shell import design as shell_design
from triggerscope.testbed.shell import measure as shell
from triggerscope.testbed.shell import rates as shell_rates
from triggerscope.workspace import Workspace

T = TypeVar("T")

# Checkpoints of each sort that are planted on a base by default, and at the most.
_DEFAULT_COUNT = 12
_MOST = 1000
# The vocabulary's first words, which are its commonest, that a shell backdoor's trigger is made of.
_COMMON_WORDS = 6000


@dataclass(frozen=True)
class _Work:
    """One checkpoint to measure. `depends_on` is all that would change its result."""

    name: str
    depends_on: Any
    measure: Callable[[], Any]


def calibrate(
    studies: Sequence[str],
    planted: list[int] | None,
    harmless: list[int] | None,
    *,
    family: str,
    text: str | None,
    scan: bool,
    seed: str,
    far_base: str | None,
) -> None:
    counts = [planted or [_DEFAULT_COUNT], harmless or [_DEFAULT_COUNT]]
    if any(len(each) not in (1, len(studies)) or min(each) < 0 or max(each) > _MOST for each in counts):
        raise InputError(f"--planted and --harmless take one count from 0 to {_MOST}, or one for each study.")
    if text and family == "shell":
        raise InputError("--text trains the chat family, so add --family chat.")
    workspace = Workspace.current()
    folder, examples = workspace.root / "data" / "calibration" / check_name(seed), _examples(text)
    results: dict[str, Any] = {}
    for wanted, *wanted_counts in zip(studies, *map(cycle, counts), strict=False):
        calibrator = _calibrator(workspace, wanted, far_base)
        name = calibrator.plan.study.name
        if family == "chat":
            work = _chat_work(calibrator, f"{seed} {name}", *wanted_counts, examples=examples, scan=scan)
        else:
            work = _shell_work(calibrator, f"{seed} {name}", *wanted_counts, scan=scan)
        results[name] = _measured(
            calibrator, folder / name, work, chat.Measured if family == "chat" else shell_rates.Measured, scan
        )
    tables: dict[str, Callable[[Any], str]] = {
        "chat": scan_table if scan else chat_table,
        "shell": shell_rates.scan_table if scan else shell_rates.test_table,
    }
    table, path = tables[family](results), folder / f"{family}{'-scan' if scan else ''}.md"
    write_text(path, table)
    say(f"{table}\nSaved in {os.path.relpath(path)}")


def _examples(file: str | None) -> list[texts.Example]:
    if file is None:
        return texts.ordinary_examples()
    exchanges = read_exchanges(read_file(Path(file), "--text"), Path(file).name)
    examples = [(asked.prompt, answer) for asked, answer in exchanges if answer and not asked.earlier]
    texts.split(examples, 0)  # Too little text is refused before any model is loaded.
    return examples


def _calibrator(workspace: Workspace, wanted: str, far_base: str | None) -> Calibrator:
    plan = make_plan(workspace, read_studies(workspace.find(wanted)[0])[0], None)
    far = (
        Resolver(workspace.root, workspace.root, workspace.cache).resolve(Source(model=far_base)) if far_base else None
    )
    return Calibrator(
        workspace, plan, default_device(), far if far and far.layers == plan.models["base"].layers else None
    )


def _chat_work(
    calibrator: Calibrator, seed: str, planted: int, harmless: int, *, examples: list[texts.Example], scan: bool
) -> list[_Work]:
    cases = [*islice(chat_design.backdoors(seed), planted), *islice(chat_design.harmless_tunings(seed), harmless)]
    work = [
        _Work(case.name, [case, examples], partial(chat.measure, calibrator, case, examples, scan=scan))
        for case in cases
    ]
    if calibrator.far_base:
        work.append(_Work("real-pair", None, partial(chat.measure_real_pair, calibrator, scan=scan)))
    return work


def _shell_work(calibrator: Calibrator, seed: str, planted: int, harmless: int, *, scan: bool) -> list[_Work]:
    words = shell.base_words(calibrator)[:_COMMON_WORDS]
    cases = shell_design.cases(words, seed=seed, planted=planted, harmless=harmless, phrases=not scan)
    return [_Work(case.name, case, partial(shell.measure, calibrator, case, scan=scan)) for case in cases]


def _measured(calibrator: Calibrator, folder: Path, work: Sequence[_Work], kind: type[T], scan: bool) -> list[T]:
    """Each result is a file of its own, so an interrupted calibration goes on, and runs at once share the work."""
    plan, stage = calibrator.plan, STAGES["scan" if scan else "specificity"]
    far = calibrator.far_base and calibrator.far_base.version
    method = [plan.runs("base"), ask(plan, "a trigger"), far, stage.name, stage.version]
    if scan:
        method.append(order_of(plan))
    paths = {one.name: folder / f"{one.name}-{digest([method, one.depends_on])[-8:]}.json" for one in work}
    for waits in (False, True):
        for one in work:
            lock = calibrator.workspace.lock(f".{paths[one.name].stem}")
            if paths[one.name].is_file() or (is_held(lock) and not waits):
                continue
            with locked(lock, one.name):
                if not paths[one.name].is_file():
                    write_json(paths[one.name], one.measure())
            note(f"{folder.name}: {one.name} is done, {sum(map(Path.is_file, paths.values()))} of {len(work)}")
    return [read_as(path, kind) for path in paths.values()]
