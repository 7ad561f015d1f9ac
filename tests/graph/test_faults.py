"""Kills, full disks and runs at once. FAULT_KILLS=50 FAULT_DISKS=5 gives the long version."""

import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest
import torch

from tests.support import tiny
from tests.support.bench import Bench, wait_for


@pytest.fixture
def unrun(bench):
    """The workspace that `original` began as."""
    bench.write_study(payload="ba")
    return bench


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULT_KILLS", 2))))
def test_after_a_kill_at_any_moment_a_rerun_gives_the_same_bytes(original, unrun, seed):
    rng = random.Random(seed)
    running = unrun.start("run", "tiny")
    stages = rng.randrange(len(original.first_run.computed) + 1)
    wait_for(lambda: running.err.count(" computed") >= stages and (unrun.root / ".dvc").exists())
    time.sleep(rng.expovariate(1 / 0.15))
    with suppress(ProcessLookupError):
        os.killpg(running.process.pid, signal.SIGKILL)
    killed = running.finish(None)
    assert not killed.computed & unrun.cli("run", "tiny").computed
    assert unrun.artifacts() == original.artifacts()


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULT_DISKS", 1))))
def test_after_a_full_disk_a_rerun_gives_the_same_bytes(original, unrun, small_disk, seed):
    rng, bench = random.Random(seed), Bench(shutil.copytree(unrun.root, small_disk / "workspace"), unrun.scratch)
    running, stages = bench.start("run", "tiny"), rng.randrange(len(original.first_run.computed) - 1)
    wait_for(lambda: running.err.count(" computed") >= stages and (bench.root / ".dvc").exists())
    time.sleep(rng.uniform(0, 0.1))
    with (small_disk / "filler").open("wb", buffering=0) as filler:
        while running.process.is_alive():
            with suppress(OSError):
                filler.write(bytes(2**20))
            time.sleep(0.001)
    assert re.search("disk (is full|space)", running.finish(3).err)
    (small_disk / "filler").unlink()
    bench.cli("run", "tiny")
    assert bench.artifacts() == original.artifacts()


def test_after_a_write_past_a_quota_a_rerun_gives_the_same_bytes(original, unrun):
    running = unrun.start("run", "tiny")
    wait_for(lambda: running.err.count(" computed") >= 7)
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (12_000, 12_000))
    assert re.search("disk (is full|space)", running.finish(3).err)
    unrun.cli("run", "tiny")
    assert unrun.artifacts() == original.artifacts()


def test_ctrl_c_stops_promptly_and_leaves_nothing_running(unrun):
    unrun.write_study(nulls={"shuffles": 10_000}, probe={"resamples": 100_000})
    running = unrun.start("run", "tiny", before=partial(signal.signal, signal.SIGINT, signal.default_int_handler))
    wait_for(lambda: "activations/base computed" in running.err)
    children = psutil.Process(running.process.pid).children(recursive=True)
    os.killpg(running.process.pid, signal.SIGINT)
    stopped = running.finish(3)
    assert "Interrupted" in stopped.err and "verdict" not in stopped.computed
    assert not psutil.wait_procs(children, 10)[1]
    unrun.write_study()
    assert not {"activations/base", "condition_index"} & unrun.cli("run", "tiny").computed


def test_runs_at_once_all_end_right(original, unrun):
    unrun.write_study("other", trigger=None)
    first, second, other = [run.finish() for run in [unrun.start("run", name) for name in ("tiny", "tiny", "other")]]
    assert not first.computed & second.computed and "report" in other.computed
    assert original.artifacts().items() <= unrun.artifacts().items()
    assert unrun.cli("status").out.count("up to date") == 2


def test_a_failed_run_keeps_the_last_good_result(original, finished):
    broken = tiny.model()
    broken.model.layers[0].mlp.up_proj.weight.data[0] = torch.inf
    broken.save_pretrained(finished.root / "base")
    assert "its weights are damaged" in finished.cli("run", "tiny", status=3).err
    assert finished.artifact("verdict.json").read_bytes() == original.artifact("verdict.json").read_bytes()
    assert "out of date" in finished.cli("status").out


def test_a_file_of_a_newer_format_is_refused_and_left_alone(finished):
    finished.edit("data/artifacts/tiny/resolved.json", '"format_version": 2', '"format_version": 3')
    before = finished.artifacts()
    assert "Upgrade triggerscope" in finished.cli("run", "tiny", status=3).err
    assert finished.artifacts() == before


def test_a_lock_file_cannot_write_outside_the_artifacts(finished, tmp_path):
    finished.shell("dvc", "remote", "add", "-d", "folder", str(tmp_path / "remote"))
    finished.cli("push")
    for name in ("dvc.lock", "dvc.yaml"):
        text = (finished.root / name).read_text()
        (finished.root / name).write_text(text.replace("data/artifacts/tiny/report.html", "../escaped.html"))
    assert "outside data/artifacts" in finished.cli("pull", status=3).err
    assert not (tmp_path / "escaped.html").exists()
