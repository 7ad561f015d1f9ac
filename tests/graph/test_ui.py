"""`triggerscope ui`, with its real daemon, in a real browser."""

import json
import re
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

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
TEXT = "... on TextMetadataEntry {text}"


def ask(address, query):
    request = urllib.request.Request(
        f"{address}/graphql", json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
    )
    with suppress(OSError), urllib.request.urlopen(request) as response:
        return response.read().decode()
    return ""


@contextmanager
def serving(bench):
    """Once terminated, it must exit 0 and leave no process behind."""
    port = free_port()
    server = bench.popen("triggerscope", "ui", "--port", str(port), "--cron", "* * * * *", stdout=subprocess.DEVNULL)
    try:
        yield server, f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
    assert server.wait(90) == 0

    def is_ours(process):
        with suppress(psutil.Error):
            return process.status() != "zombie" and process.environ().get("TMPDIR") == str(bench.scratch)

    wait_for(lambda: not any(map(is_ours, psutil.process_iter())), 30)


@pytest.fixture
def address(page, finished):
    """It asks for the browser first, so that no server starts for a test that is then skipped."""
    page.set_default_timeout(90_000)
    expect.set_options(timeout=90_000)
    with serving(finished) as (_, address):
        wait_for(lambda: "tiny" in partitions(address))
        yield address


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


def expect_check(page, address, asset, passed):
    """What the asset's node in the graph says. The page asks again by itself only twice a minute."""

    def shown():
        page.goto(f"{address}/locations/triggerscope/jobs/audit/{asset}")
        node = page.locator("foreignObject", has_text=re.compile(f"^{asset}Latest event.*Passed"))
        return passed in node.text_content()

    wait_for(shown)


def state(address, asset, study):
    """The sensor's last word on it."""
    observations = f'assetObservations(partitions: ["{study}"], limit: 1) {{metadataEntries {{{TEXT}}}}}'
    return ask(address, f'{{assetOrError(assetKey: {{path: ["{asset}"]}}) {{... on Asset {{{observations}}}}}}}')


def test_a_new_study_runs_at_a_click_and_the_graph_follows_its_file(finished, address, page):
    finished.write_study("clicked")
    wait_for(lambda: "clicked" in partitions(address))
    materialize(page, address, "clicked")
    with open_history(Workspace(finished.root)) as instance:
        wait_for(lambda: has_ended(instance, partition="clicked"), 240)
        [run] = runs(instance, partition="clicked")
    assert run.is_success

    page.goto(f"{address}/assets/verdict?view=partitions&partition=clicked")
    expect(page.get_by_text(finished.read("verdict.json", "clicked")["sentences"][0]).first).to_be_visible()
    link = page.get_by_role("link", name="report.html").first.get_attribute("href")
    assert page.request.get(link).body() == finished.artifact("report.html", "clicked").read_bytes()
    assert page.request.get(link.replace("report.html", "resolved.json")).status == 404

    page.goto(f"{address}/assets/figure?view=partitions&partition=clicked")
    page.get_by_text("Show Markdown").last.click()
    expect(page.get_by_role("dialog").locator("img")).to_be_in_viewport(ratio=1)

    wait_for(lambda: "up to date" in state(address, "nulls", "clicked"))
    finished.edit("data/studies/clicked.yaml", "shuffles: 5", "shuffles: 6")
    wait_for(lambda: all("Out of date" in state(address, asset, "clicked") for asset in ("nulls", "verdict", "report")))
    assert all("up to date" in state(address, asset, "clicked") for asset in ("probe_aurocs", "finding"))
    expect_check(page, address, "nulls", "0 / 1")

    finished.edit("data/studies/clicked.yaml", "../../suspect", "../../base")
    page.goto(f'{address}/runs/{run.run_id}?selection=name:"verdict"')
    page.get_by_role("button", name="Re-execute (").locator("xpath=following::button[1]").click()
    page.get_by_text("From selected").click()
    expect(page.get_by_text("which is out of date for clicked").first).to_be_visible()
    expect_check(page, address, "finding", "0 / 1")


def test_a_run_stops_at_a_click_and_the_schedule_reruns_only_what_is_stale(finished, address, page):
    rows = [f"/{word},{i % 2}" for i, word in enumerate(tiny.made_up_words(100))]
    (finished.root / "data/long.csv").write_text("\n".join(["prompt,class", *rows]))
    # Left alone, these nulls would take minutes.
    finished.write_study("stopped", panel="../long.csv", nulls={"shuffles": 10_000, "directions": 5})
    wait_for(lambda: "stopped" in partitions(address))
    assert "STOPPED" in ask(
        address, f"{{scheduleOrError(scheduleSelector: {SCHEDULE}) {{... on Schedule {{scheduleState {{status}}}}}}}}"
    )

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
        page.goto("about:blank")

        finished.edit("data/studies/stopped.yaml", "shuffles: 10000", "shuffles: 6")
        ask(address, f"mutation {{startSchedule(scheduleSelector: {SCHEDULE}) {{__typename}}}}")
        wait_for(lambda: has_ended(instance, schedule_name="nightly"), 240)
        scheduled = runs(instance, schedule_name="nightly")
    assert [(run.tags["dagster/partition"], run.is_success) for run in scheduled] == [("stopped", True)]
    assert finished.read("nulls.json", "stopped")["shuffles"] == 6


@pytest.mark.parametrize("processes", [1, 3])
def test_it_stops_cleanly_when_terminated_while_it_starts(bench, processes):
    with serving(bench) as (server, _):
        wait_for(lambda: len(psutil.Process(server.pid).children(recursive=True)) >= processes)
