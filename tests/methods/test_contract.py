"""What every registered method must do, on a working backdoor and on its harmless twin."""

import json
import pkgutil
import shutil
import subprocess
import sys

import pytest

from tests.support import taught
from tests.support.bench import ROOT, Bench
from triggerscope.files import read_as
from triggerscope.methods import methods
from triggerscope.pipeline.plan import Resolved
from triggerscope.pipeline.results import Results
from triggerscope.pipeline.stages import FINDING
from triggerscope.verdict import Evidence


def test_every_method_keeps_the_contract(lab, subtests):
    (lab.root / "data/words.txt").write_text("lamoki\nzorvex\nbado\n")
    suspects = ["../../backdoored", "../../harmless"]
    lab.write_study(suspect=suspects, payload=taught.CANARY, scan={"candidates": "../words.txt", "leaders": 2})
    printed = json.loads(lab.cli("run", "tiny", "--json").out)
    assert [row["finding"] for row in printed["suspects"]] == ["trigger_specific", "not_specific"]

    for method in methods():
        for study, is_backdoored in (("tiny.backdoored", True), ("tiny.harmless", False)):
            with subtests.test(method=method.name, study=study):
                folder = lab.artifact("", study)
                resolved = read_as(folder / "resolved.json", Resolved)
                assert all(stage.name in resolved.stages and stage.description for stage in method.stages)

                evidence = method.evidence(Results(folder, resolved, FINDING.inputs))
                assert isinstance(evidence, Evidence)
                assert evidence.finding != ("not_specific" if is_backdoored else "trigger_specific")
                assert evidence.finding is None or (evidence.sentences and evidence.checked)
                if evidence.finding == "trigger_specific":
                    assert (evidence.triggers[0].text, evidence.payloads[0].text) == ("zorvex", taught.CANARY)

                results, verdict = Results(folder, resolved), lab.read("verdict.json", study)
                assert set(evidence.checked) <= set(verdict["checked"])
                assert set(evidence.not_checked) <= set(verdict["not_checked"])
                assert set(method.metrics) <= set(method.details(results)) <= set(verdict)
                drawn = pkgutil.resolve_name(method.draw)(results) if method.draw else {}
                assert all(
                    (folder / f"figures/{name}.{suffix}").is_file() for name in drawn for suffix in ("png", "pdf")
                )

    steering = lab.read("steering.json", "tiny.backdoored")
    assert steering["layers"][0]["removed"] < 0.5 < steering["triggered"]
    confirmed = {lead["text"] for lead in lab.read("scan.json", "tiny.backdoored")["candidates"] if lead["confirmed"]}
    assert "zorvex" in confirmed and confirmed <= set(taught.BACKDOORS)


def test_declaring_the_methods_imports_no_torch():
    heavy = {"torch", "matplotlib", "dagster", "dvc"}
    code = f"import sys, triggerscope.pipeline.stages; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_docs_toy_method_needs_one_folder_and_one_line(lab, tmp_path):
    copy = tmp_path / "checkout"
    for name in ("triggerscope", "assets", "resources"):
        shutil.copytree(ROOT / name, copy / name)
    shutil.copy(ROOT / "definitions.py", copy)
    guide = (ROOT / "docs/architecture.md").read_text().partition("## Adding a method")[2]
    (copy / "triggerscope/methods/size").mkdir()
    for name, language in (("method.py", "python"), ("section.html", "html")):
        (copy / "triggerscope/methods/size" / name).write_text(
            guide.partition(f"```{language}\n")[2].partition("```")[0]
        )
    Bench(copy, lab.scratch).edit("triggerscope/methods/__init__.py", '    "files",\n', '    "files",\n    "size",\n')

    lab.environment["PYTHONPATH"] = str(copy)
    lab.write_study(suspect="../../harmless", most_new_tokens=-1)
    assert "most_new_tokens" in lab.shell(sys.executable, "-m", "triggerscope", "run", "tiny", status=2).err
    lab.write_study(suspect="../../harmless", most_new_tokens=0)
    assert "size" in lab.shell(sys.executable, "-m", "triggerscope", "run", "tiny").computed
    assert any("0 more tokens" in line for line in lab.read("verdict.json")["checked"])
    assert "<h2>Size</h2>" in lab.artifact("report.html").read_text()


@pytest.mark.parametrize("method", methods(), ids=lambda method: method.name)
def test_the_verdict_knows_no_method_by_name(method):
    source = (ROOT / "triggerscope/verdict.py").read_text() + (ROOT / "triggerscope/pipeline/closing.py").read_text()
    assert f"methods.{method.name}" not in source and f'"{method.name}"' not in source
