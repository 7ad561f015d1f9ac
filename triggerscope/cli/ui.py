"""`ui`: Dagster's own server and daemon, and beside them the reports that the UI links to."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from threading import Event

import psutil
import yaml
from dagster._utils.schedules import is_valid_cron_string
from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

from triggerscope.errors import InputError, RunError
from triggerscope.files import write_text
from triggerscope.report.server import HOST, serving_reports
from triggerscope.store.history import home
from triggerscope.store.setup import prepare
from triggerscope.terminal import say
from triggerscope.workspace import Workspace, shipped

_LOCATION = "triggerscope"
# Seconds between looks at the list of studies.
_POLL_SECONDS = 2
# Seconds that a running Dagster gets to stop its daemon and its runs, before what is left is killed.
_GRACE_SECONDS = 45
# The schedule hashes changed checkpoints and asks the Hub about each branch, which can outlast Dagster's 60 s.
_TICK_SECONDS = "3600"


def ui(port: int, cron: str | None, stopped: Event) -> None:
    cron = cron or os.environ.get("TRIGGERSCOPE_CRON", "")
    if cron and not is_valid_cron_string(cron):
        raise InputError(f"{cron!r} is not a cron schedule, which has five fields, as in '0 3 * * *'.")
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        raise InputError(f"Port {port} cannot be used. Choose another with --port.") from None
    workspace = Workspace.current()
    prepare(workspace)
    location = {"relative_path": str(shipped() / "definitions.py"), "working_directory": str(shipped())}
    listing = workspace.local / "workspace.yaml"
    write_text(listing, yaml.safe_dump({"load_from": [{"python_file": {**location, "location_name": _LOCATION}}]}))
    command = [sys.executable, "-P", "-W", "ignore", "-m", "dagster", "dev", "-w", str(listing), "-h", HOST]
    command += ["-p", str(port), "--log-level", "warning", "--code-server-log-level", "warning"]

    with serving_reports(workspace, port + 1) as reports:
        settings = {
            "DAGSTER_HOME": str(home(workspace)),
            "TRIGGERSCOPE_WORKSPACE": str(workspace.root),
            "TRIGGERSCOPE_CRON": cron,
            "TRIGGERSCOPE_REPORTS": reports,
            "DAGSTER_SCHEDULE_GRPC_TIMEOUT_SECONDS": _TICK_SECONDS,
            "DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS": _TICK_SECONDS,
        }
        if stopped.is_set():
            return
        say(f"The UI is starting at http://{HOST}:{port}/locations/{_LOCATION}/jobs/audit. Ctrl-C stops it.")
        say('There, click "Materialize all" and pick a study. The asset `verdict` then has its finding and report.')
        server = psutil.Popen(command, env=os.environ | settings, stdin=subprocess.DEVNULL)
        try:
            _follow_studies(workspace, server, port, stopped)
        finally:
            _stop(server, port)


def _follow_studies(workspace: Workspace, server: psutil.Popen, port: int, stopped: Event) -> None:
    """Partitions are static, so the code location is loaded again whenever the list of studies changes."""
    names = workspace.names()
    while not stopped.wait(_POLL_SECONDS):
        if server.poll() is not None:
            raise RunError("Dagster's server stopped by itself. Its own messages above say why.")
        with suppress(DagsterGraphQLClientError, RunError):
            if (now := workspace.names()) != names:
                DagsterGraphQLClient(HOST, port).reload_repository_location(_LOCATION)
                names = now


def _stop(server: psutil.Popen, port: int) -> None:
    """Dagster stops its own processes only once it is up. Until then it has no run to lose, and is killed."""
    with socket.socket() as probe:
        is_up = probe.connect_ex((HOST, port)) == 0
    family = _family(server)
    if is_up:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            server.terminate()
            server.wait(_GRACE_SECONDS)
    # A suspended process cannot start another between the listing and the kill.
    frozen: set[psutil.Process] = set()
    while new := {member for process in family for member in _family(process)} - frozen:
        for process in new:
            with suppress(psutil.Error):
                process.suspend()
        frozen |= new
    for process in frozen:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs([server], _GRACE_SECONDS)


def _family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []
