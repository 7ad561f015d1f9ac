"""Only what triggerscope made is changed, deleted or sent."""

import json
import os
import shutil
import subprocess
from configparser import ConfigParser

import pytest
import yaml

from tests.support import tiny
from tests.support.hub import connect

REPO = "lab/audits"
STUDY = "data/studies/tiny.yaml"
OWN_STAGES = """# The lab's own pipeline.
stages:
  audit:
    cmd: triggerscope run tiny && echo done > done.txt
    params: [rate, answer, big]
    outs: [done.txt]
"""
OWN_PARAMETERS = "rate: 1e-5\nanswer: 'no'\nbig: 1.0e+20\n"


def test_in_the_user_s_own_pipeline_their_stage_runs_ours_and_keeps_its_parameters(finished):
    listing = finished.root / "dvc.yaml"
    listing.write_text(OWN_STAGES + listing.read_text().partition("stages:\n")[2])
    (finished.root / "params.yaml").write_text(OWN_PARAMETERS)
    finished.edit(STUDY, "shuffles: 5", "shuffles: 6")
    assert "nulls" in finished.shell("dvc", "repro", "audit").computed
    assert finished.cli("run", "tiny").computed == set()

    def own_entry():
        return yaml.safe_load((finished.root / "dvc.lock").read_text())["stages"]["audit"]

    before = own_entry()
    finished.write_study(trigger=None)
    finished.cli("run", "tiny")
    assert own_entry() == before and listing.read_text().startswith("# The lab's own pipeline.")
    assert json.loads(finished.shell("dvc", "status", "--json", "audit").out) == {}


def test_the_user_s_files_among_the_artifacts_are_neither_deleted_nor_replaced(finished):
    notes, taken = finished.artifact("figures/mine.png"), finished.artifact("verdict.json", "other")
    taken.parent.mkdir()
    for path in (notes, taken):
        path.write_text("mine")
    finished.write_study(trigger=None)
    assert "figure" in finished.cli("run", "tiny").computed
    finished.write_study("other")
    assert "did not make" in finished.cli("run", "other", status=2).err
    finished.cli("forget", "tiny")
    assert finished.artifacts() == {"tiny/figures/mine.png": b"mine", "other/verdict.json": b"mine"}


def test_forgetting_frees_what_only_that_study_uses(finished):
    def files_in(folder):
        return [path for path in (finished.root / folder).rglob("*") if path.is_file()]

    finished.write_study("other", trigger=None)
    finished.cli("run", "other")
    assert "Forgot tiny" in finished.cli("forget", "tiny").out
    assert "tiny." not in (finished.root / "dvc.yaml").read_text() + (finished.root / "dvc.lock").read_text()
    shutil.rmtree(finished.artifact("activations", "other"))
    assert finished.cli("run", "other").computed == set()

    (finished.root / "data/studies/other.yaml").unlink()
    finished.cli("forget", "other")
    assert not (finished.artifacts() or files_in(".dvc/cache") or files_in(".triggerscope/cache/forward"))
    assert (finished.root / STUDY).is_file() and files_in("suspect")
    assert "no results named tiny" in finished.cli("forget", "tiny", status=2).err


def test_a_push_keeps_the_user_s_remote_says_what_goes_where_and_sends_no_deleted_study_or_token(finished, hub):
    hub.blobs["panel.csv"] = (finished.root / "data/panel.csv").read_bytes()
    finished.write_study("kept", trigger=None, panel=f"{hub.storage}/panel.csv?token=sesame")
    finished.cli("run", "kept")
    (finished.root / STUDY).unlink()
    finished.shell("dvc", "remote", "add", "hub", "../theirs")

    result = connect(finished, hub).shell("triggerscope", "push", REPO)
    assert "kept" in result.out and "private" in result.out and "Leaving out tiny" in result.err
    sent = hub.repos[REPO].files.values()
    assert finished.artifact("verdict.json", "kept").read_bytes() in sent
    assert finished.artifact("specificity.json").read_bytes() not in sent
    assert not any(b"sesame" in data for data in sent)
    config = ConfigParser()
    config.read(finished.root / ".dvc/config")
    assert config["'remote \"hub\"'"]["url"].endswith("theirs") and "'remote \"triggerscope-hub\"'" in config


def test_a_run_with_nothing_to_compute_makes_up_for_a_push_that_failed(finished, hub):
    connect(finished, hub).shell("triggerscope", "push", REPO)
    finished.edit(STUDY, "shuffles: 5", "shuffles: 6")
    hub.faults["POST .*/commit"] = [400]
    finished.shell("triggerscope", "run", "tiny", status=3)
    assert finished.shell("triggerscope", "run", "tiny").computed == set()
    assert finished.artifact("nulls.json").read_bytes() in hub.repos[REPO].files.values()


def test_changing_one_suspect_to_a_list_leaves_no_old_verdict_and_a_sound_graph(finished):
    finished.write_study(suspect=["../../suspect", "../../base"], trigger=None)
    finished.cli("run", "tiny")
    assert not finished.artifact("verdict.json").exists()
    graph = finished.shell("dvc", "dag", "--dot").out
    assert '"tiny.base.verdict" -> "tiny.summary"' in graph and '"tiny.verdict"' not in graph


def test_two_files_with_one_stem_are_refused(bench):
    shutil.copy(bench.root / STUDY, bench.root / "data/studies/tiny.yml")
    for wanted in ("tiny", "data/studies/tiny.yml"):
        assert "tiny.yaml and tiny.yml" in bench.cli("run", wanted, status=2).err


def test_a_study_follows_a_link_that_moves(bench):
    link = bench.root / "latest"
    link.symlink_to("suspect")
    bench.cli("run", "linked", "--suspect", "latest", "--base", "base", "--device", "cuda:99", status=2)
    before = bench.read("resolved.json", "linked")["models"]["suspect"]["version"]
    link.unlink()
    link.symlink_to(tiny.save(bench.root / "newer", seed=9))
    bench.cli("run", "linked", "--device", "cuda:99", status=2)
    assert bench.read("resolved.json", "linked")["models"]["suspect"]["version"] != before


def test_status_works_in_a_read_only_workspace(finished):
    root = str(finished.root)
    if subprocess.run(["mount", "--bind", "-o", "ro", root, root], capture_output=True).returncode:
        if os.geteuid() == 0:
            pytest.skip("root can write anywhere, and lacks the right to mount a file system")
        subprocess.run(["chmod", "-R", "a-w", root], check=True)
    try:
        assert not os.access(root, os.W_OK)
        [row] = json.loads(finished.cli("status", "--json").out)
        assert (row["state"], row["finding"]) == ("up to date", finished.read("verdict.json")["finding"])
    finally:
        subprocess.run(["umount", "--lazy", root], capture_output=True)
        subprocess.run(["chmod", "-R", "u+w", root], check=True)
