"""`triggerscope ui`, with its real daemon, in a real browser."""

import json
import subprocess
import urllib.request
from contextlib import suppress

import dagster as dg
import psutil
import pytest
from playwright.sync_api import expect

from tests.support.bench import free_port, wait_for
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
def address(finished):
    port = free_port()
    server = finished.popen("triggerscope", "ui", "--port", str(port), "--cron", "* * * * *", stdout=subprocess.DEVNULL)
    yield f"http://127.0.0.1:{port}"
    children = psutil.Process(server.pid).children(recursive=True)
    server.terminate()
    assert server.wait(90) == 0
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 30)


def test_a_new_study_is_materialized_by_clicking_and_the_schedule_reruns_only_what_changed(finished, address, page):
    def partitions():
        return ask(address, '{assetNodeOrError(assetKey: {path: ["verdict"]}) {... on AssetNode {partitionKeys}}}')

    def finished_runs(**tags):
        done = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
        return instance.get_runs(dg.RunsFilter(statuses=done, tags={f"dagster/{k}": v for k, v in tags.items()}))

    wait_for(lambda: "tiny" in partitions())
    finished.write_study("clicked")
    wait_for(lambda: "clicked" in partitions())
    assert "STOPPED" in ask(
        address, f"{{scheduleOrError(scheduleSelector: {SCHEDULE}) {{... on Schedule {{scheduleState {{status}}}}}}}}"
    )

    page.set_default_timeout(90_000)
    page.goto(f"{address}/locations/triggerscope/jobs/audit")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Select a partition").click()
    page.get_by_text("clicked", exact=True).first.click()
    page.get_by_text("Launch runs to materialize").click()
    page.get_by_role("button", name="Launch 1 run").click()
    with open_history(Workspace(finished.root)) as instance:
        [run] = wait_for(lambda: finished_runs(partition="clicked"), 240)
        assert run.is_success
        finished.edit("data/studies/tiny.yaml", "shuffles: 5", "shuffles: 6")
        ask(address, f"mutation {{startSchedule(scheduleSelector: {SCHEDULE}) {{__typename}}}}")

        page.goto(f"{address}/assets/verdict?view=partitions&partition=clicked")
        sentence = finished.read("verdict.json", "clicked")["sentences"][0]
        expect(page.get_by_text(sentence).first).to_be_visible(timeout=90_000)

        wait_for(lambda: finished_runs(schedule_name="nightly"), 240)
        scheduled = instance.get_runs(dg.RunsFilter(tags={"dagster/schedule_name": "nightly"}))
    assert [(run.tags["dagster/partition"], run.is_success) for run in scheduled] == [("tiny", True)]
    assert finished.read("nulls.json")["shuffles"] == 6
