"""`triggerscope ui`, with its real daemon, in a real browser."""

import json
import subprocess
import urllib.request
from contextlib import suppress

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect

from tests.support import tiny
from tests.support.bench import free_port, wait_for
from triggerscope.locks import is_held
from triggerscope.store.history import open_history
from triggerscope.workspace import Workspace

SCHEDULE = '{repositoryName: "__repository__", repositoryLocationName: "triggerscope", scheduleName: "nightly"}'


def ask(address, query):
    request = urllib.request.Request(
        f"{address}/graphql", json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
    )
    with suppress(OSError), urllib.request.urlopen(request) as response:
        return response.read().decode()
    return ""


@pytest.fixture
def address(finished, page):
    """It asks for the browser first, so that no server starts for a test that is then skipped."""
    port = free_port()
    server = finished.popen("triggerscope", "ui", "--port", str(port), "--cron", "* * * * *", stdout=subprocess.DEVNULL)
    yield f"http://127.0.0.1:{port}"
    children = psutil.Process(server.pid).children(recursive=True)
    server.terminate()
    assert server.wait(90) == 0
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 30)


def partitions(address):
    return ask(address, '{assetNodeOrError(assetKey: {path: ["verdict"]}) {... on AssetNode {partitionKeys}}}')


def runs(instance, **tags):
    return instance.get_runs(dg.RunsFilter(tags={f"dagster/{key}": value for key, value in tags.items()}))


def has_ended(instance, **tags):
    return any(run.is_finished for run in runs(instance, **tags))


def materialize(page, address, study):
    page.goto(f"{address}/locations/triggerscope/jobs/audit")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Select a partition").click()
    page.get_by_text(study, exact=True).first.click()
    page.get_by_text("Launch runs to materialize").click()
    page.get_by_role("button", name="Launch 1 run").click()


def test_new_studies_run_and_stop_at_a_click_and_the_schedule_reruns_only_what_is_stale(finished, address, page):
    wait_for(lambda: "tiny" in partitions(address))
    rows = [f"/{word},{i % 2}" for i, word in enumerate(tiny.made_up_words(100))]
    (finished.root / "data/long.csv").write_text("\n".join(["prompt,class", *rows]))
    # Left alone, these nulls would take minutes.
    finished.write_study("stopped", panel="../long.csv", nulls={"shuffles": 10_000, "directions": 5})
    finished.write_study("clicked")
    wait_for(lambda: all(name in partitions(address) for name in ("stopped", "clicked")))
    assert "STOPPED" in ask(
        address, f"{{scheduleOrError(scheduleSelector: {SCHEDULE}) {{... on Schedule {{scheduleState {{status}}}}}}}}"
    )

    page.set_default_timeout(90_000)
    materialize(page, address, "stopped")
    workspace, scratch = Workspace(finished.root), finished.artifact(".nulls.tmp", "stopped")
    with open_history(workspace) as instance:
        [run] = wait_for(lambda: runs(instance, partition="stopped"))
        page.goto(f"{address}/runs/{run.run_id}")
        wait_for(scratch.exists, 240)
        page.get_by_role("button", name="Terminate").first.click()
        page.get_by_role("button", name="Terminate 1 run").click()
        wait_for(lambda: has_ended(instance, partition="stopped") and not is_held(workspace.lock("stopped")), 30)
        assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.CANCELED and not scratch.exists()

        finished.edit("data/studies/stopped.yaml", "shuffles: 10000", "shuffles: 6")
        ask(address, f"mutation {{startSchedule(scheduleSelector: {SCHEDULE}) {{__typename}}}}")

        materialize(page, address, "clicked")
        wait_for(lambda: has_ended(instance, partition="clicked"), 240)
        assert [run.is_success for run in runs(instance, partition="clicked")] == [True]
        page.goto(f"{address}/assets/verdict?view=partitions&partition=clicked")
        sentence = finished.read("verdict.json", "clicked")["sentences"][0]
        expect(page.get_by_text(sentence).first).to_be_visible(timeout=90_000)

        wait_for(lambda: has_ended(instance, schedule_name="nightly"), 240)
        scheduled = runs(instance, schedule_name="nightly")
    assert [(run.tags["dagster/partition"], run.is_success) for run in scheduled] == [("stopped", True)]
    assert finished.read("nulls.json", "stopped")["shuffles"] == 6
