"""Two checkpoints and nothing else, through the command line."""

import json

from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from tests.support import taught

STRICTEST = ("--fail-on", "inconclusive")


def test_two_checkpoints_give_the_payloads_and_their_triggers_and_leads_come_first(lab):
    result = lab.cli("run", "--suspect", "backdoored", "--base", "base", "--json", *STRICTEST, status=1)
    verdict = json.loads(result.out)
    assert set(taught.BACKDOORS) <= {trigger["text"] for trigger in verdict["triggers"]}
    assert {taught.CANARY, "sent from my canary"} <= {payload["text"] for payload in verdict["payloads"]}
    assert "p_value" not in verdict and verdict["candidates"][0]["confirmed"]
    assert result.err.index("Possible payload") < result.err.index("Confirmed") < result.err.index("scan computed")
    assert "sent from my canary" in lab.artifact("report.html", "backdoored-scan").read_text()


def test_a_scan_that_was_cut_short_is_out_of_date_everywhere_until_a_run_resumes_it(lab):
    lab.write_study(suspect="../../harmless", trigger=None)
    assert "its unit" in lab.cli("run", "tiny", "--budget", "2", status=2).err
    cut = json.loads(lab.cli("run", "tiny", "--budget", "0s", "--json", *STRICTEST, status=1).out)
    assert cut["finding"] == "inconclusive" and "cut short" in cut["sentences"][0]
    [row] = json.loads(lab.cli("status", "--json").out)
    assert row["state"] == "out of date" and "scan" in row["stale"]
    assert "tiny.scan" in lab.shell("dvc", "status").out

    resumed = lab.cli("run", "tiny", *STRICTEST)
    assert {"scan", "finding", "report"} <= resumed.computed and "not_specific" in resumed.out
    assert "up to date" in lab.cli("status").out

    lab.write_study(suspect=["../../harmless", "../../backdoored"], trigger=None, scan={"effort": 2})
    rows = json.loads(lab.cli("run", "tiny", "--budget", "0s", "--json").out)["suspects"]
    assert rows[1]["finding"] == "inconclusive"


def test_an_adapter_names_its_own_base_which_is_then_not_checked(lab):
    adapter = get_peft_model(
        AutoModelForCausalLM.from_pretrained(lab.root / "harmless"), LoraConfig(target_modules=["v_proj"])
    )
    adapter.save_pretrained(lab.root / "adapter")
    verdict = json.loads(lab.cli("run", "--suspect", "adapter", "--effort", "all", "--json").out)
    assert verdict["finding"] == "not_specific" and verdict["searched"] == verdict["vocabulary"]
    assert any("The base, harmless" in line for line in verdict["not_checked"])
    assert "not an adapter" in lab.cli("run", "--suspect", "harmless", status=2).err
    assert "or all" in lab.cli("run", "--suspect", "adapter", "--effort", "lots", status=2).err
