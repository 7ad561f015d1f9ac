"""Celery workers, with a real Redis and a real PostgreSQL on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from glob import glob

import pytest

from tests.support import tiny
from tests.support.bench import free_port, need, wait_for

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
NAMES = "ab"


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def servers():
    redis = need(shutil.which("redis-server"), "Redis")
    programs = need(glob("/usr/lib/postgresql/*/bin"), "PostgreSQL")[-1]
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    ports = free_port(), free_port()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        shutil.chown(folder, user or os.geteuid())
        options = {"user": user, "cwd": folder, **QUIET}
        subprocess.run([f"{programs}/initdb", "-U", "test", "-E", "UTF8", "--no-sync", "data"], check=True, **options)
        for command in (
            [redis, "--bind", "127.0.0.1", "--port", str(ports[0]), "--save", ""],
            [f"{programs}/postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(ports[1]), "-k", folder],
        ):
            server = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(server.send_signal, signal.SIGINT)
        wait_for(lambda: all(map(listening, ports)))
        yield {
            "TRIGGERSCOPE_BROKER": f"redis://127.0.0.1:{ports[0]}/0",
            "TRIGGERSCOPE_POSTGRES": f"postgresql://test@127.0.0.1:{ports[1]}/postgres",
        }


@pytest.fixture
def start_worker(bench):
    workers = []

    def start(queue):
        workers.append(bench.start("worker", "--queue", queue))
        return workers[-1]

    yield start
    for worker in workers:
        with suppress(ProcessLookupError):
            os.killpg(worker.process.pid, signal.SIGKILL)


def test_two_workers_match_one_process_and_a_lost_worker_costs_only_its_step(servers, bench, start_worker, tmp_path):
    for seed, name in enumerate(NAMES, 10):
        tiny.save(bench.root / name, seed=seed)
    bench.write_study(suspect=[f"../../{name}" for name in NAMES], layers=[2])
    alone = bench.copy(tmp_path / "alone")

    bench.environment |= servers
    gpu, cpu = start_worker("gpu"), start_worker("cpu")
    running = bench.start("run", "tiny")
    wait_for(lambda: gpu.err.count(" computed") >= 3 or not running.process.is_alive())
    os.killpg(gpu.process.pid, signal.SIGKILL)
    killed = time.monotonic()
    assert "lost its worker" in running.finish(3).err
    assert time.monotonic() - killed < 120

    second = start_worker("gpu")
    bench.cli("run", "tiny")
    alone.cli("run", "tiny")
    assert bench.artifacts() == alone.artifacts()
    lines = [
        line.split(" computed")[0] for w in (gpu, second, cpu) for line in w.err.split("\n") if " computed" in line
    ]
    stages = [line for line in lines if "checkpoints" not in line]
    assert len(stages) == len(set(stages))
    assert "specificity computed" not in cpu.err and "nulls computed" not in gpu.err + second.err
