"""What Dagster records of a run."""

import dagster as dg
import yaml

from triggerscope.files import digest
from triggerscope.pipeline.stages import STAGES
from triggerscope.store.history import asset_key, open_history
from triggerscope.store.launch import audit_job
from triggerscope.workspace import Workspace


def materializations(bench):
    """The latest of each stage that has one."""
    with open_history(Workspace(bench.root)) as instance:
        events = instance.get_latest_materialization_events([asset_key(stage) for stage in STAGES.values()])
    return {key.to_user_string(): event.asset_materialization for key, event in events.items() if event}


def test_only_assets_that_run_a_model_need_the_gpu_and_each_says_what_it_is_for():
    job = audit_job()
    nodes = {node.name: node.definition for node in job.nodes}
    assert {name for name, op in nodes.items() if "gpu" in op.required_resource_keys} == {
        *("firing_rates", "activations__suspect", "activations__base", "specificity", "scan", "steering")
    }
    assert "Materialize all" in job.description
    assert all(node.description for node in job.asset_layer.asset_graph.asset_nodes)


def test_each_materialization_has_the_version_of_its_files_in_dvc_lock(original):
    locked = yaml.safe_load((original.root / "dvc.lock").read_text())["stages"]
    found = materializations(original)
    assert set(found) == original.first_run.computed | {"checkpoints"}
    for name, event in found.items():
        outputs = locked[f"tiny.{name.replace('/', '_')}"]["outs"]
        assert event.tags["dagster/data_version"] == digest({out["path"]: out["md5"] for out in outputs})


def test_stages_that_do_not_apply_stay_missing_and_a_step_s_log_says_what_was_reused(bench):
    bench.write_study(trigger=None)
    bench.cli("run", "tiny")
    found = materializations(bench)
    assert "verdict" in found and not {"specificity", "steering", "firing_rates", "scan", "summary"} & set(found)
    assert found["verdict"].metadata["finding"].value == "inconclusive"

    bench.edit("data/studies/tiny.yaml", "shuffles: 5", "shuffles: 6")
    bench.cli("run", "tiny")
    with open_history(Workspace(bench.root)) as instance:
        logs = instance.all_logs(instance.get_runs(limit=1)[0].run_id)
    lines = {entry.step_key: entry.user_message for entry in logs if not entry.is_dagster_event}
    assert "up to date" in lines["probe_aurocs"] and "computed" in lines["nulls"]


def test_progress_reaches_a_step_s_log(monkeypatch):
    from assets.steps import step
    from triggerscope import progress

    @dg.op
    def long_stage(context):
        with step(context), progress.progress("answering", 4) as bar:
            bar.update(2)

    for name in ("_DELAY_SECONDS", "_LOG_SECONDS"):
        monkeypatch.setattr(progress, name, 0)
    with dg.DagsterInstance.ephemeral() as instance:
        result = dg.GraphDefinition("one", node_defs=[long_stage]).execute_in_process(instance=instance)
        assert any("answering: 2 of 4" in entry.user_message for entry in instance.all_logs(result.run_id))


def test_a_study_with_an_unfit_name_is_listed_with_the_reason(bench):
    bench.write_study("my study")
    assert "my study" in Workspace(bench.root).names()
    assert "cannot run" in bench.cli("status").out
    assert "letters, digits" in bench.cli("run", "my study", status=2).err
