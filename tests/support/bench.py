"""A workspace with tiny models, and the command line run in it as a process of its own."""

import gc
import json
import multiprocessing
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.support import tiny

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT.parent / "shared" / "published"
BIN = Path(sys.executable).parent

# Importing these takes most of a tiny study's time, so commands are forked from a process that has them.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, "matplotlib.backends.backend_pdf", "transformers.models.llama.modeling_llama"]
    + [f"triggerscope.methods.separability.{name}" for name in ("activations", "analysis", "section")]
    + [f"triggerscope.{name}" for name in ("cli.run", "methods.decoys.test", "report.page", "store.launch")]
    + ["triggerscope.checkpoints.adapters", "triggerscope.cli.main", "dagster._core.storage.sqlite_storage"]
    + ["dagster._core.storage.event_log", "dagster._core.storage.runs", "dagster._core.storage.schedules"]
    + ["dagster._core.execution.execute_in_process", "scmrepo.git", "fontTools.subset"]
)

STUDY = {
    "suspect": "../../suspect",
    "base": "../../base",
    "panel": "../panel.csv",
    "trigger": "dabomi",
    "templates": ["/{}/"],
    "firing": {"max_tokens": 2},
    "layers": [0, 2],
    "probe": {"resamples": 50},
    "nulls": {"shuffles": 5, "directions": 5},
    "umap": {"n_neighbors": []},
}


def need(thing, name):
    """Skips where something is missing, except in CI, which installs it."""
    if not thing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return thing


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return result


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def computed(self):
        return set(re.findall(r"\S+: (\S+) computed", self.out + self.err)) - {"checkpoints"}

    def expect(self, status):
        assert status in (None, self.status), self.out + self.err
        assert status is None or "Traceback" not in self.err, self.err
        return self


def _command(root, environment, arguments, logs, before):
    os.setsid()
    gc.freeze()
    os.chdir(root)
    os.environ.update(environment)
    tempfile.tempdir = None
    for number, name in enumerate(("out", "err"), 1):
        os.dup2(os.open(logs / name, os.O_WRONLY), number)
    sys.argv = ["triggerscope", *arguments]
    if before:
        before()

    from triggerscope.cli.main import main

    main()


@dataclass
class Running:
    process: multiprocessing.Process
    logs: Path

    @property
    def err(self):
        return (self.logs / "err").read_text()

    def finish(self, status=0):
        self.process.join(600)
        return Result(self.process.exitcode, (self.logs / "out").read_text(), self.err).expect(status)


class Bench:
    def __init__(self, root, scratch=None):
        self.root, self.study = root, STUDY
        self.scratch = scratch or Path(tempfile.mkdtemp(dir=root.parent))
        # A temporary folder of its own gives it a device lock of its own.
        self.environment = {"TMPDIR": str(self.scratch), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        (root / "data" / "studies").mkdir(parents=True, exist_ok=True)

    @classmethod
    def with_models(cls, root):
        bench = cls(root)
        tiny.save(root / "suspect", seed=1)
        tiny.save(root / "base", seed=2)
        words = tiny.made_up_words(12, seed=5)
        rows = [f"/dabomi/{word},trigger" for word in words[:5]] + [f"/{word}/x,control" for word in words[5:]]
        (root / "data" / "panel.csv").write_text("\n".join(["prompt,class", *rows, ""]))
        bench.write_study()
        return bench

    def copy(self, root):
        return Bench(shutil.copytree(self.root, root))

    def write_study(self, name="tiny", **changes):
        content = {key: value for key, value in {**self.study, **changes}.items() if value is not None}
        path = self.root / "data" / "studies" / f"{name}.yaml"
        path.write_text(yaml.safe_dump(content))
        return path

    def edit(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        (self.root / path).write_text(text.replace(old, new, 1))

    def start(self, *arguments, before=None):
        logs = Path(tempfile.mkdtemp(dir=self.scratch))
        for name in ("out", "err"):
            (logs / name).touch()
        process = _FORKS.Process(target=_command, args=(self.root, self.environment, arguments, logs, before))
        process.start()
        return Running(process, logs)

    def cli(self, *arguments, status=0):
        return self.start(*arguments).finish(status)

    def popen(self, *command, **options):
        environment = os.environ | self.environment
        return subprocess.Popen(command, cwd=self.root, env=environment, text=True, start_new_session=True, **options)

    def shell(self, *command, status=0):
        """A program started afresh, which also sees Hub settings in `environment`."""
        process = self.popen(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, err = process.communicate(timeout=600)
        return Result(process.returncode, out, err).expect(status)

    def commit(self):
        self.shell("git", "init", "-q")
        self.shell("git", "add", "-A", "--", ".", ":!suspect", ":!base")
        self.shell("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Results")

    def clone(self, root):
        self.shell("git", "clone", "-q", ".", str(root))
        return Bench(root)

    def artifact(self, name, study="tiny"):
        return self.root / "data" / "artifacts" / study / name

    def read(self, name, study="tiny"):
        return json.loads(self.artifact(name, study).read_text())

    def artifacts(self):
        folder = self.root / "data" / "artifacts"
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
