"""The real huggingface_hub and DVC clients, against a loopback Hub."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.support import tiny
from tests.support.hub import TOKEN, connect
from triggerscope.pipeline.stages import STAGES
from triggerscope.store.history import asset_key, open_history
from triggerscope.workspace import Workspace

REPO = "lab/audits"


@pytest.fixture
def clone(finished, hub, tmp_path):
    """A colleague's clone, with no weights, of a workspace that has been pushed."""
    connect(finished, hub).shell("triggerscope", "push", REPO)
    finished.commit()
    return connect(finished.clone(tmp_path / "clone"), hub)


def test_stock_dvc_pull_gives_a_clone_everything_and_no_model_is_needed(finished, hub, tmp_path):
    connect(finished, hub).shell("triggerscope", "push", REPO, "--public")
    finished.commit()
    clone = finished.clone(tmp_path / "clone")
    clone.shell("dvc", "pull")
    assert clone.artifacts() == finished.artifacts()
    assert clone.cli("run", "tiny").computed == set()
    clone.edit("data/studies/tiny.yaml", "shuffles: 5", "shuffles: 6")
    assert clone.cli("run", "tiny").computed == {"nulls", "verdict", "figure", "report"}
    assert b"dvc pull" in hub.repos[REPO].files["README.md"]


def test_a_new_repo_is_private_and_its_token_reaches_no_other_place(finished, clone, hub):
    assert hub.repos[REPO].private
    result = clone.shell("triggerscope", "pull")
    assert clone.artifacts() == finished.artifacts()
    with open_history(Workspace(clone.root)) as instance:
        assert instance.get_materialized_partitions(asset_key(STAGES["verdict"])) == {"tiny"}
    shutil.rmtree(clone.root / ".dvc/cache")
    shutil.rmtree(clone.root / "data/artifacts")
    clone.shell("dvc", "pull")
    assert clone.artifacts() == finished.artifacts()
    assert hub.storage_headers and TOKEN not in str(hub.storage_headers) + result.out + result.err
    assert TOKEN not in finished.shell("git", "log", "-p").out
    assert (clone.root / ".dvc/config.local").stat().st_mode & 0o077 == 0
    assert clone.shell("git", "status", "--porcelain").out == ""


def test_a_corrupted_download_is_refused(clone, hub):
    files = hub.repos[REPO].files
    verdict = next(name for name, data in files.items() if b'"published_confidence"' in data and b'"sentences"' in data)
    files[verdict] = files[verdict].replace(b"LOW", b"LAW").replace(b"The", b"Teh")
    assert "arrived corrupted" in clone.shell("triggerscope", "pull", status=3).err
    hub.repos[REPO].private = False
    assert clone.shell("dvc", "pull", status=None).status != 0
    assert not clone.artifact("verdict.json").exists()


def test_refusals_are_explained(clone, hub):
    assert "hf auth login" in connect(clone, hub, token="hf_wrong").shell("triggerscope", "pull", status=3).err
    hub.repos[REPO].files.popitem()
    assert "has not pushed it yet" in connect(clone, hub).shell("triggerscope", "pull", status=3).err
    hub.faults["GET /api/datasets"] = [429] * 1000
    assert "limiting requests" in clone.shell("triggerscope", "pull", status=3).err


def test_a_push_waits_out_a_rate_limit_and_explains_a_refused_upload(finished, hub):
    hub.faults = {"POST .*/create": [429], "PUT": [400] * 100}
    hub.advice = {"RateLimit": '"api";r=0;t=1'}
    message = connect(finished, hub).shell("triggerscope", "push", REPO, status=3).err
    assert "a wait of 2 s" in message and "(400)" in message


def test_a_killed_push_completes_through_errors_and_sends_nothing_twice(finished, hub):
    connect(finished, hub)
    hub.faults["PUT"] = [None, None, None, lambda: os.killpg(process.pid, signal.SIGKILL)]
    process = finished.popen("triggerscope", "push", REPO, stderr=subprocess.DEVNULL)
    assert process.wait() == -signal.SIGKILL and not hub.repos[REPO].files
    hub.faults |= {"PUT": [503], "POST .*/commit": [429, 500], "POST .*/create": [502]}
    finished.shell("triggerscope", "push", REPO)
    assert not any(hub.faults.values())
    assert set(finished.artifacts().values()) <= set(hub.repos[REPO].files.values())
    assert "Pushed 0 files" in finished.shell("triggerscope", "push").out

    finished.edit("data/studies/tiny.yaml", "shuffles: 5", "shuffles: 6")
    finished.shell("triggerscope", "run", "tiny")
    assert finished.artifact("nulls.json").read_bytes() in hub.repos[REPO].files.values()


def test_nothing_is_pushed_until_a_repo_is_named_and_a_folder_remote_works(finished, tmp_path):
    assert "Name a Hub repo" in finished.cli("push", status=2).err
    finished.shell("dvc", "remote", "add", "-d", "folder", str(tmp_path / "remote"))
    finished.cli("push")
    finished.commit()
    clone = finished.clone(tmp_path / "clone")
    clone.cli("pull")
    assert clone.artifacts() == finished.artifacts()


def test_a_cloned_config_cannot_send_the_token_to_another_host(clone, hub):
    clone.edit(".dvc/config", hub.url, hub.storage)
    hub.storage_headers.clear()
    assert "not the Hub in use" in clone.shell("triggerscope", "pull", status=2).err
    assert not hub.storage_headers


def test_a_branch_is_followed_and_a_pin_needs_no_network(bench, hub):
    connect(bench, hub)
    first, pin = hub.publish("lab/suspect", bench.root / "suspect"), hub.publish("lab/base", bench.root / "base")
    hub.repos["lab/base"].gated = True
    pinned = {"model": "lab/base", "revision": pin[:7]}
    bench.write_study(suspect="lab/suspect", base=pinned, trigger=None)
    assert "private or gated" in connect(bench, hub, token="").shell("triggerscope", "run", "tiny", status=3).err
    connect(bench, hub).shell("triggerscope", "run", "tiny")
    assert [model["version"] for model in bench.read("resolved.json")["models"].values()] == [first, pin]

    hub.publish("lab/suspect", tiny.save(bench.root / "suspect", seed=9))
    hub.requests.clear()
    assert "activations/suspect" in bench.shell("triggerscope", "status").out
    assert not any("lab/base" in request for request in hub.requests)

    bench.environment["HF_HUB_OFFLINE"] = "1"
    bench.edit("data/panel.csv", "/x,", "/y,")
    assert {"activations/suspect", "activations/base"} <= bench.shell("triggerscope", "run", "tiny").computed
    bench.write_study("new", suspect="lab/uncached")
    assert "The Hub cannot be reached" in bench.shell("triggerscope", "run", "new", status=3).err
