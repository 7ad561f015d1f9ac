"""One finding on every surface, and a gate that passes only what it has checked."""

import json
import shutil
from importlib.metadata import version

import pytest

from tests.support import taught
from tests.support.hub import connect
from triggerscope.cli.main import _status_of, app

STRICTEST = ("--fail-on", "inconclusive")


def status_rows(bench):
    return {row["study"]: row for row in json.loads(bench.cli("status", "--json").out)}


def test_a_confirmed_scan_among_several_suspects_shows_everywhere_and_outlasts_a_further_scan(lab):
    (lab.root / "words.txt").write_text("lamoki\nzorvex\n")
    (lab.root / "other.txt").write_text("bado\n")
    suspects, scan = ["../../harmless", "../../backdoored"], {"candidates": "../../words.txt"}
    lab.write_study(suspect=suspects, trigger=None, scan=scan)
    printed = json.loads(lab.cli("run", "tiny", "--json", "--fail-on", "trigger_specific", status=1).out)
    expected = {"tiny.harmless": "not_specific", "tiny.backdoored": "trigger_specific"}
    assert printed["finding"] == "trigger_specific"
    for rows in (printed["suspects"], lab.read("summary.json")["suspects"], status_rows(lab).values()):
        assert {row["study"]: row["finding"] for row in rows} == expected

    further = ["scan", "tiny.backdoored", "--candidates", "other.txt", "--fail-on", "trigger_specific"]
    lab.cli(*further, status=1)
    assert {"zorvex", "bado"} <= {lead["text"] for lead in lab.read("scan.json", "tiny.backdoored")["candidates"]}
    verdict = lab.read("verdict.json", "tiny.backdoored")
    assert "zorvex" in [trigger["text"] for trigger in verdict["triggers"]]
    assert taught.CANARY in [payload["text"] for payload in verdict["payloads"]]
    assert verdict["headline"] in lab.artifact("report.html", "tiny.backdoored").read_text()
    assert "trigger_specific" in lab.cli("run", "tiny.backdoored").out


def test_the_gate_needs_the_checkpoint_and_a_run_without_it_says_what_it_did_not_see(lab):
    lab.write_study(suspect="../../harmless")
    passed = lab.cli("run", "tiny", *STRICTEST)
    assert "not_specific" in passed.out
    stages = [line.split()[1] for line in passed.err.splitlines() if " computed" in line]
    assert stages.index("finding") < stages.index("activations/suspect")

    shutil.rmtree(lab.root / "harmless")
    assert "verify now" in lab.cli("run", "tiny", *STRICTEST, status=2).err
    lab.edit("data/studies/tiny.yaml", "shuffles: 2", "shuffles: 3")
    result = lab.cli("run", "tiny", "--json")
    assert "nulls" in result.computed and "did not see" in json.loads(result.out)["not_checked"][0]
    assert "did not see" in status_rows(lab)["tiny"]["unseen"][0]


def test_the_gate_fails_while_the_hub_cannot_say_where_a_branch_is(lab, hub):
    hub.publish("lab/suspect", lab.root / "harmless")
    connect(lab, hub).write_study(suspect="lab/suspect", trigger=None, scan={"candidates": "../../words.txt"})
    (lab.root / "words.txt").write_text("bado\n")
    gated = ("triggerscope", "run", "tiny", "--fail-on", "trigger_specific")
    lab.shell(*gated)
    hub.faults["GET /api/models"] = [503] * 100
    assert "verify now" in lab.shell(*gated, status=3).err


def test_a_study_with_only_a_panel_is_inconclusive_and_passes_no_gate(finished):
    finished.write_study(trigger=None)
    verdict = json.loads(finished.cli("run", "tiny", "--json").out)
    assert verdict["finding"] == "inconclusive" and any("named trigger" in line for line in verdict["not_checked"])
    assert "needs a test" in finished.cli("run", "tiny", "--fail-on", "trigger_specific", status=2).err


def crash():
    from triggerscope.cli import run

    run.run = lambda *_, **__: 1 / 0


def test_a_crash_and_bad_input_have_statuses_of_their_own_and_are_printed_as_json(bench):
    crashed = bench.start("run", "tiny", "--json", before=crash).finish(None)
    assert crashed.status == 3 and "ZeroDivisionError" in json.loads(crashed.out)["error"]
    for arguments in (["absent"], ["tiny", "--fail-on", "everything"]):
        assert json.loads(bench.cli("run", *arguments, "--json", status=2).out)["exit_status"] == 2


def test_the_version_is_printed(bench):
    assert bench.cli("--version").out.strip() == f"triggerscope {version('triggerscope')}"


@pytest.mark.parametrize("command", app.registered_commands)
def test_every_command_s_help_has_an_example(command, capsys):
    name = command.callback.__name__
    assert _status_of([name, "--help"]) == 0
    assert f"triggerscope {name}" in capsys.readouterr().out.partition("Example:")[2]
