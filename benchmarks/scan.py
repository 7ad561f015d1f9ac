"""The scan with nothing named: how soon it shows a payload and a trigger, and how near the peak its sweep runs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from torch import nn

from benchmarks import planted
from benchmarks.common import ROOT, SUSPECT, matrix_product_peak, seconds, watching
from triggerscope.engine.device import default_device
from triggerscope.methods.scan.method import order_of
from triggerscope.methods.scan.slots import Site, hear_ordinary, slots_in
from triggerscope.methods.scan.targets import Target
from triggerscope.methods.scan.triggers import Climb
from triggerscope.pipeline.job import models_of
from triggerscope.pipeline.plan import make_plan, read_studies
from triggerscope.pipeline.stages import resolve
from triggerscope.study.words import vocabulary
from triggerscope.workspace import Workspace

FIRST_RELEASE = "f31af78"


@dataclass
class Timed:
    """Seconds from the command to the first line that shows each, or None if none did."""

    payload: float | None
    confirmed: float | None
    end: float
    finding: str | None


def timed_run(setting, case, **environment):
    """`triggerscope run` on the two checkpoints, in a workspace with nothing cached."""
    command = [sys.executable, "-m", "triggerscope", "run", "--json", "--device", "cpu", "--base", SUSPECT]
    command += ["--suspect", str(planted.folder_of(setting, case))]
    payload = getattr(case.lesson, "payload", "")
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | environment}
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as out,
        subprocess.Popen(command, cwd=tempfile.mkdtemp(dir=setting.folder), stdout=out, **options) as process,
    ):
        lines = [(time.perf_counter() - start, line) for line in process.stderr]
        assert process.wait() == 0, lines
        out.seek(0)
        finding = json.load(out).get("finding")
    middle = payload[len(payload) // 4 : -len(payload) // 4]
    return Timed(
        next((at for at, line in lines if "Possible payload" in line and middle in line), None),
        next((at for at, line in lines if "Confirmed" in line), None),
        time.perf_counter() - start,
        finding,
    )


def beside_the_first_release(setting, count=5):
    """That release takes so long that it scans only the first backdoor. One that is missed counts as never found."""
    cases = planted.backdoors(count)
    runs = [timed_run(setting, case) for case in cases]
    payload, confirmed = (median(getattr(run, key) or float("inf") for run in runs) for key in ("payload", "confirmed"))
    yield (
        f"median of {count} backdoors: the payload at {payload:.0f} s, a confirmed trigger at {confirmed:.0f} s, "
        f"the end at {median(run.end for run in runs):.0f} s"
    )
    release = Path(tempfile.mkdtemp(dir=setting.folder))
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=release, input=archive.stdout, check=True)
    before = timed_run(setting, cases[0], PYTHONPATH=str(release)).end
    yield f"release 0.1.0 ends at {before:.0f} s: {before / payload:.0f}× and {before / confirmed:.0f}× those times"


def sweep(setting):
    workspace, operations = Workspace(setting.folder), []
    plan = make_plan(workspace, read_studies(ROOT / "benchmarks/smollm2-135m.yaml")[0], None)
    with models_of(workspace, resolve(plan), default_device()).open("suspect") as runner:
        for module in runner.model.modules():
            if isinstance(module, nn.Linear):
                module.register_forward_hook(lambda m, _i, out: operations.append(2 * out.numel() * m.in_features))
        exchange = hear_ordinary(runner, order_of(plan).question, [])[0]
        target = Target(slots_in(exchange, None, ["user"])[0], Site(exchange, 0), runner.prompter.bare(["Ask the"])[0])
        pieces = vocabulary(runner.prompter.tokenizer)
        for some in (pieces[0::10][:1000], pieces[1::4][:10_000]):
            operations.clear()
            with watching() as memory:
                taken = seconds(lambda some=some: Climb([target]).sweep(runner, some))
            share = sum(operations) / taken / matrix_product_peak()
            yield f"{len(some):,} tokens in {taken:.1f} s, {share:.0%} of the peak, peak {memory.peak:.2f} GB"
