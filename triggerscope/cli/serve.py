"""`init`, and the two commands that stay up: `ui` and `worker`."""

import os
import signal
import socket
import subprocess
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import yaml

from triggerscope.errors import InputError, RunError
from triggerscope.files import write_text
from triggerscope.store.setup import add_examples, prepare
from triggerscope.terminal import say
from triggerscope.workspace import Workspace, shipped

_HOST = "127.0.0.1"


def init(arguments: Namespace) -> None:
    workspace = Workspace(Path(arguments.folder).resolve())
    if workspace.root.is_file():
        raise InputError(f"{arguments.folder} is a file, not a folder.")
    prepare(workspace)
    add_examples(workspace)
    say(f"{workspace.root} is a workspace, with the studies {', '.join(workspace.names())}.")
    say("In that folder, `triggerscope run` audits the canary.")


def ui(arguments: Namespace) -> int:
    from dagster._utils.schedules import is_valid_cron_string
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

    from triggerscope.store.history import home

    cron = arguments.cron or os.environ.get("TRIGGERSCOPE_CRON", "")
    if cron and not is_valid_cron_string(cron):
        raise InputError(f"{cron!r} is not a cron schedule, which has five fields, as in '0 3 * * *'.")
    try:
        socket.create_server((_HOST, arguments.port)).close()
    except (OSError, OverflowError):
        raise InputError(f"Port {arguments.port} cannot be used. Choose another with --port.") from None
    workspace = Workspace.current()
    prepare(workspace)
    location = {"relative_path": str(shipped() / "definitions.py"), "working_directory": str(shipped())}
    listing = workspace.local / "workspace.yaml"
    write_text(listing, yaml.safe_dump({"load_from": [{"python_file": {**location, "location_name": "triggerscope"}}]}))
    settings = {
        "DAGSTER_HOME": str(home(workspace)),
        "TRIGGERSCOPE_WORKSPACE": str(workspace.root),
        "TRIGGERSCOPE_CRON": cron,
        # The schedule hashes changed checkpoints and asks the Hub about each branch, which can outlast Dagster's 60 s.
        "DAGSTER_SCHEDULE_GRPC_TIMEOUT_SECONDS": "3600",
    }
    command = ["-P", "-W", "ignore", "-m", "dagster", "dev", "-w", str(listing), "-h", _HOST, "-p", str(arguments.port)]

    say(f"The UI is starting at http://{_HOST}:{arguments.port}. Ctrl-C stops it.")
    # A background job inherits an ignored SIGINT, and Dagster would then ignore SIGTERM as well.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    names = workspace.names()
    server = subprocess.Popen([sys.executable, *command, "--log-level", "warning"], env=os.environ | settings)
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                return int(server.wait(2) != 0)
            with suppress(DagsterGraphQLClientError, RunError):
                if (now := workspace.names()) != names:
                    DagsterGraphQLClient(_HOST, arguments.port).reload_repository_location("triggerscope")
                    names = now
    except KeyboardInterrupt:
        server.terminate()
        server.wait()
        return 0


def worker(arguments: Namespace) -> None:
    from triggerscope.store.history import broker, home

    if not broker():
        raise InputError("Set TRIGGERSCOPE_BROKER to the broker's address, such as redis://HOST:6379/0.")
    workspace = Workspace.current()
    home(workspace)
    os.environ["TRIGGERSCOPE_WORKSPACE"] = str(workspace.root)

    from triggerscope.cluster import serve

    serve(arguments.queue or ["gpu", "cpu"])
