"""A workspace that the release of format 1 really wrote."""

import json
import subprocess
import sys

import pytest

from tests.support.bench import ROOT

RELEASE = "f31af78"


def test_it_opens_whole_and_its_finding_is_out_of_date(bench, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the project's git history")
    (release := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], cwd=release, input=archive.stdout, check=True)
    (bench.root / "words.txt").write_text("bado\nkimu\n")
    bench.environment["PYTHONPATH"] = str(release)
    for arguments in (["run", "tiny"], ["scan", "tiny", "--candidates", "words.txt"]):
        bench.shell(sys.executable, "-m", "triggerscope", *arguments)
    del bench.environment["PYTHONPATH"]
    stored = bench.artifacts()
    assert bench.read("verdict.json")["format_version"] == 1

    [row] = json.loads(bench.cli("status", "--json").out)
    assert (row["state"], row["finding"]) == ("out of date", None) and {"specificity", "scan"} <= set(row["stale"])
    bench.shell("dvc", "remote", "add", "-d", "folder", str(tmp_path / "remote"))
    bench.cli("push")
    bench.commit()
    clone = bench.clone(tmp_path / "clone")
    clone.cli("pull")
    assert clone.artifacts() == bench.artifacts() == stored

    bench.artifact("figures/mine.png").write_text("mine")
    assert {"specificity", "activations/suspect", "finding"} <= bench.cli("run", "tiny").computed
    assert set(stored) <= set(bench.artifacts()) and bench.artifact("figures/mine.png").read_text() == "mine"
    assert {"bado", "kimu"} <= {lead["text"] for lead in bench.read("scan.json")["candidates"]}
    assert "up to date" in bench.cli("status").out
