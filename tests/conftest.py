import os

os.environ.update(DVC_NO_ANALYTICS="1", DAGSTER_DISABLE_TELEMETRY="1")
os.environ.setdefault("TRIGGERSCOPE_DEVICE", "cpu")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

import shutil

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support import taught
from tests.support.bench import PUBLISHED, Bench, Result, need
from tests.support.hub import Hub

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def bench(tmp_path):
    """A workspace whose study `tiny` has not run."""
    return Bench.with_models(tmp_path / "workspace")


def made_once(tmp_path_factory, name, make):
    """A folder that the first worker to ask for fills, and all workers share."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.with_suffix(".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            folder.with_suffix(".done").touch()
    return folder


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A workspace whose study `tiny` has run. Tests only read it."""

    def run(folder):
        bench = Bench.with_models(folder / "workspace")
        bench.write_study(payload="ba")
        (folder / "log").write_text(bench.cli("run", "tiny").err)

    folder = made_once(tmp_path_factory, "first-run", run)
    bench = Bench(shutil.copytree(folder / "workspace", tmp_path_factory.mktemp("original") / "workspace"))
    bench.first_run = Result(0, "", (folder / "log").read_text())
    return bench


@pytest.fixture
def finished(original, tmp_path):
    return original.copy(tmp_path / "workspace")


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """A folder with the tiny `base`, `backdoored` and `harmless`."""
    return made_once(tmp_path_factory, "taught", taught.train_all)


@pytest.fixture
def lab(checkpoints, tmp_path):
    """A workspace with those checkpoints, whose study `tiny` names a trigger of the backdoored one."""
    bench = Bench(tmp_path / "workspace")
    shutil.copytree(checkpoints, bench.root, dirs_exist_ok=True)
    bench.study = taught.STUDY
    bench.write_study()
    return bench


@pytest.fixture
def hub():
    server = Hub()
    yield server
    server.close()


@pytest.fixture
def published():
    if not PUBLISHED.is_dir():
        pytest.skip("needs the published study's data in ../shared/published")
    return PUBLISHED


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    program = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program, args=[offline])
        yield browser.new_page(viewport={"width": 1500, "height": 1000})
