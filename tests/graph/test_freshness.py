"""What is really recomputed after each kind of change."""

import json
import shutil

import pytest

from tests.support import tiny
from tests.support.bench import ROOT

END = {"verdict", "figure", "report"}
PROJECTIONS = {"pca_coords", "umap_coords"}
ANALYSIS = {"probe_aurocs", "nulls", *PROJECTIONS, *END}
EVERYTHING = {"firing_rates", "condition_index", "activations/suspect", "activations/base", "specificity", "steering"}
EVERYTHING |= {"files", "finding", *ANALYSIS}
STUDY, PANEL = "data/studies/tiny.yaml", "data/panel.csv"

CHANGES = {
    "nothing": (lambda bench: None, set()),
    "a comment": (lambda bench: bench.edit(STUDY, "base:", "# Why not?\nbase:"), set()),
    "a default written out": (lambda bench: bench.edit(STUDY, "base:", "dtype: auto\nbase:"), set()),
    "the shuffle count": (lambda bench: bench.edit(STUDY, "shuffles: 5", "shuffles: 6"), {"nulls", *END}),
    "one label": (lambda bench: bench.edit(PANEL, "control", "trigger"), {"condition_index", *ANALYSIS}),
    "one prompt": (lambda bench: bench.edit(PANEL, "/x,", "/y,"), EVERYTHING - {"files", "specificity", "steering"}),
    "the base, in place": (
        lambda bench: tiny.save(bench.root / "base", seed=7),
        {"activations/base", "files", "specificity", "finding", *ANALYSIS},
    ),
    "the suspect, in place": (
        lambda bench: tiny.save(bench.root / "suspect", seed=7),
        EVERYTHING - {"activations/base"},
    ),
}


def test_a_first_run_computes_every_stage(original):
    assert original.first_run.computed == EVERYTHING


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_recomputes_only_what_depends_on_it(finished, name):
    change, expected = CHANGES[name]
    change(finished)
    assert finished.cli("run", "tiny").computed == expected


def test_a_deleted_or_edited_artifact_is_restored_or_else_rebuilt(original, finished):
    def spoil():
        finished.artifact("nulls.json").unlink()
        finished.artifact("figures/pca.png").unlink()
        finished.artifact("activations/base.safetensors").write_bytes(b"truncated")

    spoil()
    assert finished.cli("run", "tiny").computed == set()
    assert finished.artifacts() == original.artifacts()
    spoil()
    shutil.rmtree(finished.root / ".dvc/cache")
    assert finished.cli("run", "tiny").computed == {"nulls", "figure", "activations/base"}
    assert finished.artifacts() == original.artifacts()


def test_dagster_and_dvc_repro_compute_nothing_twice(finished):
    finished.commit()
    assert finished.shell("dvc", "repro").computed == set()
    finished.edit(STUDY, "shuffles: 5", "shuffles: 6")
    assert finished.shell("dvc", "repro").computed == {"nulls", *END}
    assert finished.cli("run", "tiny").computed == set()
    finished.edit(PANEL, "control", "trigger")
    finished.cli("run", "tiny")
    assert json.loads(finished.shell("dvc", "status", "--json").out) == {"tiny.checkpoints": ["always changed"]}
    assert '"tiny.nulls" -> "tiny.verdict"' in finished.shell("dvc", "dag", "--dot").out
    assert "suspect_auroc" in finished.shell("dvc", "metrics", "show").out
    assert "_auroc" in finished.shell("dvc", "metrics", "diff").out


def test_results_of_a_stage_that_no_longer_applies_are_dropped(finished):
    finished.write_study(trigger=None)
    finished.cli("run", "tiny")
    assert "p_value" not in finished.read("verdict.json") and not finished.artifact("figures/decoy_test.png").exists()
    assert not finished.artifact("specificity.json").exists()
    assert "specificity" not in (finished.root / "dvc.yaml").read_text()


def test_studies_that_share_a_model_and_prompts_extract_it_once(finished):
    memo = finished.root / ".triggerscope/cache/forward"
    before = set(memo.iterdir())
    finished.write_study("other", trigger=None)
    assert "activations/base" in finished.cli("run", "other").computed
    assert set(memo.iterdir()) == before


def test_a_run_with_nothing_to_do_does_not_import_torch(finished):
    finished.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {
        line.rpartition("|")[2].strip() for line in finished.shell("triggerscope", "run", "tiny").err.split("\n")
    }
    assert "dvc.repo" in imported and "torch" not in imported


def test_a_string_selection_runs_part_of_the_graph(finished):
    finished.edit(STUDY, "resamples: 50", "resamples: 60")
    location = ["-f", str(ROOT / "definitions.py"), "-d", str(ROOT)]
    result = finished.shell("dg", "launch", *location, "--assets", "probe_aurocs+", "--partition", "tiny")
    assert result.computed == {"probe_aurocs", *END}
