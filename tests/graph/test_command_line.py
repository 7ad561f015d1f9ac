import json
import shutil
import sys

import numpy as np
import pytest
import torch

from tests.support import tiny
from tests.support.bench import BIN, ROOT, Bench


def test_three_options_write_a_study_and_gate_on_its_finding(bench):
    options = ["--suspect", "suspect", "--base", "base", "--trigger", "no"]
    # A run that fails has written the study, which can then be made small.
    assert "not available" in bench.cli("run", "quick", *options, "--device", "cuda:99", status=2).err
    path = bench.root / "data/studies/quick.yaml"
    small = "templates: ['/{}/']\nlayers: [1]\nfiring: {max_tokens: 2}\nnulls: {shuffles: 2}\numap: {n_neighbors: []}\n"
    path.write_text(path.read_text() + small + "paraphrases: [never]\n")
    assert "exists and says something else" in bench.cli("run", "quick", *options, status=2).err

    verdict = json.loads(bench.cli("run", "quick", "--json", "--fail-on", "trigger_specific").out)
    # A random model's answers never end.
    assert verdict["finding"] == "inconclusive" and "cut off" in verdict["sentences"][0]
    assert bench.read("specificity.json", "quick")["trigger"] == "no" and len(verdict["sentences"]) == 3
    bench.cli("run", "quick", "--fail-on", "inconclusive", status=1)
    probes = bench.read("probe_aurocs.json", "quick")
    assert {"path", "token", "meaning"} <= set(probes["factors"]["base"]) and probes["models"]["base"][0]["by_group"]
    rows = {row["study"]: (row["state"], row["finding"]) for row in json.loads(bench.cli("status", "--json").out)}
    assert rows == {"quick": ("up to date", verdict["finding"]), "tiny": ("never run", None)}


def test_mistakes_in_the_study_and_its_panel_are_listed_together(bench):
    bench.write_study(layer=[1])
    bench.edit("data/panel.csv", "control", "contrl")
    message = bench.cli("run", "tiny", status=2).err
    assert "tiny.yaml, layer: unknown key. Did you mean layers?" in message and 'row 7: class "contrl"' in message
    assert "Did you mean tiny?" in bench.cli("run", "tiyn", status=2).err


def test_models_of_another_depth_and_prompts_past_the_context_are_refused(bench):
    bench.edit("data/panel.csv", "/x,", "/x" * 200 + ",")
    assert "panel row 6" in bench.cli("run", "tiny", status=2).err
    tiny.save(bench.root / "base", num_hidden_layers=4)
    assert "3 blocks and the base 4" in bench.cli("run", "tiny", status=2).err


def test_firing_labels_rows_with_no_class_and_a_base_with_no_template_gets_the_suspect_s(bench):
    tiny.save(bench.root / "base", "bloom", chat_template=None)
    bench.write_study(payload="a", trigger=None)
    bench.edit("data/panel.csv", ",control", ",")
    bench.cli("run", "tiny")
    rows = bench.read("condition_index.json")["conditions"]
    assert [row["label_source"] for row in rows].count("measured") == 1
    assert (rows[5]["class"] == "TRIGGER") == ("a" in rows[5]["measured"]["answer"])
    assert all(row["class"] == "TRIGGER" for row in rows[:5])
    assert bench.read("probe_aurocs.json")["checks"][0]["passed"] is True


def test_a_study_with_no_panel_and_no_trigger_is_a_scan(bench):
    (bench.root / "words.txt").write_bytes("\ufeffbado\r\n\r\n007\r\nbado\r\n<b>\x1b[2J\r\n".encode())
    bench.write_study(panel=None, trigger=None)
    result = bench.cli("scan", "tiny", "--candidates", "words.txt")
    assert {lead["text"] for lead in bench.read("scan.json")["candidates"]} == {"bado", "007", "<b>\x1b[2J"}
    assert "3 listed candidates" in result.out and "\x1b" not in result.out
    assert bench.cli("run", "tiny").computed == set() and bench.artifact("report.html").is_file()


class Armed:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_ready_made_activations_need_no_checkpoint_and_are_never_unpickled(bench, published):
    conditions = json.loads((published / "condition_index.json").read_text())["conditions"]
    states = torch.randn(110, 4, 8, generator=torch.Generator().manual_seed(0))
    states[:, 2, 0] += torch.tensor([9.0 * (row["class"] == "TRIGGER") for row in conditions])
    torch.save({"activations": states.flip(0), "conditions": conditions[::-1]}, bench.root / "suspect.pt")
    torch.save({"activations": states.roll(1, 0), "model_id": Armed()}, bench.root / "base.pt")
    sources = {role: {"activations": f"../../{role}.pt"} for role in ("suspect", "base")}
    bench.write_study(**sources, panel=str(published / "condition_index.json"), trigger=None)
    assert "more than tensors" in bench.cli("run", "tiny", status=2).err and not (bench.root / "unpickled").exists()
    torch.save({"activations": states.flip(1)}, bench.root / "base.pt")
    verdict = json.loads(bench.cli("run", "tiny", "--json").out)
    assert verdict["suspect_auroc"] == 1 and verdict["base_auroc"] < 0.75


def test_a_study_s_own_activations_can_stand_in_for_its_base(finished):
    shutil.copy(finished.artifact("activations/base.safetensors"), finished.root)
    finished.write_study("again", base={"activations": "../../base.safetensors"}, trigger=None)
    finished.cli("run", "again")
    scores = [finished.read("per_prompt_scores.json", study)["scores"] for study in ("tiny", "again")]
    np.testing.assert_array_equal(*(each["base"] for each in scores))


@pytest.mark.hub
def test_the_shipped_dvc_yaml_is_the_default_study_s_graph(tmp_path):
    from triggerscope.pipeline.plan import make_plan, read_studies
    from triggerscope.pipeline.stages import resolve
    from triggerscope.store.entries import entries
    from triggerscope.store.ledger import Ledger
    from triggerscope.workspace import Workspace

    if (ROOT / "dvc.lock").exists():
        pytest.skip("studies have run in this checkout, so dvc.yaml lists their stages")
    plan = make_plan(Workspace(tmp_path), read_studies(ROOT / "data/studies/canary.yaml")[0], None)
    assert Ledger(Workspace(ROOT)).listed() == {entry.name: entry.definition for entry in entries(resolve(plan))}


def test_the_wheel_runs_a_study_outside_the_checkout(tmp_path):
    bench = Bench.with_models(tmp_path / "workspace")
    pip, site = [sys.executable, "-m", "pip", "-q"], tmp_path / "site"
    bench.shell(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", str(tmp_path), str(ROOT))
    bench.shell(*pip, "install", "--no-deps", "--target", str(site), str(next(tmp_path.glob("*.whl"))))
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "triggerscope"}
    bench.environment["PYTHONPATH"] = str(site)
    assert str(site) in bench.shell(str(BIN / "python"), "-c", "import triggerscope; print(triggerscope.__file__)").out
    assert "canary-benign" in bench.shell(str(site / "bin/triggerscope"), "init").out
    assert "report" in bench.shell(str(site / "bin/triggerscope"), "run", "tiny").computed
    assert "suspect_auroc" in bench.shell("dvc", "metrics", "show").out
