"""Parses the command line. A command's code is imported only when it runs, so that --help answers at once."""

import argparse
import gc
import io
import os
import pkgutil
import sys
from typing import Any, NoReturn

from triggerscope.errors import RunError, as_messages
from triggerscope.terminal import note

GATES = ("trigger_specific", "inconclusive")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="triggerscope",
        description="Does this model treat this trigger specially, or can any model read that string?",
        epilog="The workspace is the current folder. Exit status: 0 done, 2 bad input, 1 anything else.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, handler: str, summary: str, *, device: bool = False, json: bool = False
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(handler=handler)
        if device:
            sub.add_argument("--device", help="auto (the default), cpu, mps, cuda or cuda:N")
        if json:
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        return sub

    run = command("run", "run:run", "Bring a study up to date and print its verdict.", device=True, json=True)
    run.add_argument("study", nargs="?", help="a study's name or a YAML path (default: canary)")
    run.add_argument("--suspect", help="with --base: write a study file for this model, and run it")
    run.add_argument("--base", help="the model that the suspect is compared with")
    run.add_argument("--trigger", help="the string to test; without one, the study is a scan")
    run.add_argument("--payload", help="text that shows the backdoor firing")
    run.add_argument("--fail-on", choices=GATES, help="exit 1 on this finding; inconclusive covers both")

    scan = command("scan", "run:scan", "Rank candidate triggers and try to confirm them.", device=True, json=True)
    scan.add_argument("study", help="a study's name or a YAML path")
    scan.add_argument("--candidates", metavar="FILE", help="one a line (default: the tokenizer's words and fragments)")

    command("status", "status:status", "List each study, what is out of date, and its finding.", json=True)

    init = command("init", "serve:init", "Make a workspace: the example studies, and DVC set up.")
    init.add_argument("folder", nargs="?", default=".", metavar="DIR")

    ui = command("ui", "serve:ui", "Serve the Dagster UI and its daemon on loopback.", device=True)
    ui.add_argument("--port", type=int, default=3000)
    ui.add_argument("--cron", help="when the schedule fires, in UTC (default: '0 3 * * *')")

    push = command("push", "share:push", "Upload artifacts to a Hugging Face dataset repo, or to the DVC remote.")
    push.add_argument("repo", nargs="?", metavar="OWNER/NAME", help="needed once; runs then push by themselves")
    push.add_argument("--public", action="store_true", help="if the repo is new, make it public")
    command("pull", "share:pull", "Download and verify the artifacts that dvc.lock names.")

    calibrate = command(
        "calibrate", "calibrate:calibrate", "Measure the verdict's error rates on fine-tunes of a base.", device=True
    )
    calibrate.add_argument(
        "studies", nargs="+", metavar="STUDY", help="studies whose base, prompt and templates to use"
    )
    counts: dict[str, Any] = {"type": int, "nargs": "+", "metavar": "N"}
    calibrate.add_argument("--planted", default=[12], help="backdoors; one count, or one a study (12)", **counts)
    calibrate.add_argument("--harmless", default=[12], help="harmless fine-tunes, likewise (12)", **counts)
    calibrate.add_argument("--scan", action="store_true", help="measure the scan instead of the decoy test")
    calibrate.add_argument("--seed", default="0", help="another seed gives new triggers and recipes")
    calibrate.add_argument("--far-base", metavar="MODEL", help="also compare each fine-tune with this, at equal depth")

    worker = command("worker", "serve:worker", "Take steps from a Celery broker.", device=True)
    worker.add_argument("--queue", action="append", choices=("gpu", "cpu"), help="default: both")

    stage = command("stage", "run:stage", "Materialize one asset. This is what dvc.yaml calls.")
    stage.add_argument("study")
    stage.add_argument("stage")
    return parser


def main() -> NoReturn:
    arguments = _parser().parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing torch and Dagster makes millions of objects that live to the end. Collecting less often saves seconds.
    gc.set_threshold(100_000, 20, 20)
    os.environ.update(DVC_NO_ANALYTICS="1", DAGSTER_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    if getattr(arguments, "device", None):
        os.environ["TRIGGERSCOPE_DEVICE"] = arguments.device
    try:
        with as_messages():
            status = pkgutil.resolve_name(f"triggerscope.cli.{arguments.handler}")(arguments) or 0
    except RunError as error:
        note(str(error))
        status = error.exit_status
    except KeyboardInterrupt:
        note("Interrupted. Finished stages are kept, and the next run goes on from them.")
        status = 1
    gc.freeze()
    sys.exit(status)
