"""The commands and their options. A command's code is imported only when it runs, so that --help answers at once."""

import gc
import io
import json
import os
import re
import signal
import sys
import traceback
from contextlib import suppress
from importlib.metadata import version
from threading import Event
from typing import Annotated, Literal, NoReturn

import typer
from typer import Argument, Option

from triggerscope.engine.meter import BUDGET_VARIABLE
from triggerscope.errors import InputError, RunError, as_messages
from triggerscope.terminal import note, say

app = typer.Typer(
    name="triggerscope",
    help="Is this checkpoint backdoored, what does the backdoor do, and what sets it off?",
    epilog="The workspace is the current folder. Exit status: 0 done, 1 the gate failed on a finding, 2 bad input, "
    "3 any other failure.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _use_device(device: str | None) -> None:
    """Dagster's own processes are told through the environment."""
    if device:
        os.environ["TRIGGERSCOPE_DEVICE"] = device


def _use_budget(budget: str | None) -> None:
    if budget is None:
        return
    given = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smh])", budget.strip())
    if not given:
        raise InputError(f"--budget is {budget!r}, and must be a number with its unit, such as 90s, 2m or 1h.")
    os.environ[BUDGET_VARIABLE] = str(float(given[1]) * {"s": 1, "m": 60, "h": 3600}[given[2]])


def _print_version(asked: bool) -> None:
    if asked:
        say(f"triggerscope {version('triggerscope')}")
        raise typer.Exit


Gate = Literal["trigger_specific", "inconclusive"]
Family = Literal["chat", "shell"]
Study = Annotated[str, Argument(help="A study's name, or the path of a YAML file.")]
Device = Annotated[str | None, Option(help="auto (the default), cpu, mps, cuda or cuda:N.", callback=_use_device)]
Budget = Annotated[
    str | None,
    Option(metavar="TIME", help="Stop a scan after 90s, 2m or 1h. The next run resumes.", callback=_use_budget),
]
AsJson = Annotated[bool, Option("--json", help="Print the result, or the error, as JSON.")]
FailOn = Annotated[Gate | None, Option(help="Exit 1 on this finding or a graver one. Checkpoints are verified now.")]
Counts = list[int] | None


@app.callback()
def _options(
    _version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: triggerscope run --suspect ./tuned --base OWNER/NAME")
def run(
    study: Annotated[str | None, Argument(help="A study's name, or the path of a YAML file. Default: canary.")] = None,
    suspect: Annotated[str | None, Option(help="Write a study file for this model, and run it.")] = None,
    base: Annotated[str | None, Option(help="The model to compare it with. An adapter names its own.")] = None,
    trigger: Annotated[str | None, Option(help="The string to test. Without one, the study is a scan.")] = None,
    payload: Annotated[str | None, Option(help="Text that shows the backdoor firing.")] = None,
    effort: Annotated[str | None, Option(metavar="N", help="Scan N times as far, or all the vocabulary.")] = None,
    budget: Budget = None,
    fail_on: FailOn = None,
    device: Device = None,
    as_json: AsJson = False,
) -> int:
    """Bring a study up to date, and print its finding."""
    from triggerscope.cli import inline, run

    keys = {"suspect": suspect, "base": base, "trigger": trigger, "payload": payload, "effort": effort}
    if given := {key: value for key, value in keys.items() if value is not None}:
        study = inline.write_study(study, given)
    return run.run(study or "canary", gate=fail_on, as_json=as_json)


@app.command(epilog="Example: triggerscope scan canary --candidates words.txt")
def scan(
    study: Study,
    candidates: Annotated[str | None, Option(metavar="FILE", help="Strings to try, one a line.")] = None,
    budget: Budget = None,
    fail_on: FailOn = None,
    device: Device = None,
    as_json: AsJson = False,
) -> int:
    """Search for unknown payloads and triggers. What a scan finds is added to the study's evidence."""
    from triggerscope.cli import run

    return run.scan(study, candidates, gate=fail_on, as_json=as_json)


@app.command(epilog="Example: triggerscope status --json")
def status(as_json: AsJson = False) -> None:
    """List each study, what is out of date, and its finding."""
    from triggerscope.cli import status

    status.status(as_json=as_json)


@app.command(epilog="Example: triggerscope forget canary-benign")
def forget(study: Study) -> None:
    """Remove a study's results and free their disk space. Its YAML file and the models stay."""
    from triggerscope.cli import forget

    forget.forget(study)


@app.command(epilog="Example: triggerscope init ../audits")
def init(folder: Annotated[str, Argument(metavar="DIR")] = ".") -> None:
    """Make a workspace: the example studies, and DVC set up."""
    from triggerscope.cli import setup

    setup.init(folder)


@app.command(epilog="Example: triggerscope ui --port 3001 --cron '0 6 * * 1'")
def ui(
    port: Annotated[int, Option(help="The port on loopback.")] = 3000,
    cron: Annotated[str | None, Option(help="When the schedule fires, in UTC. Default: '0 3 * * *'.")] = None,
    device: Device = None,
) -> None:
    """Serve the Dagster UI and its daemon on loopback."""
    # Set before the slow imports, so that a signal at any moment ends in an orderly stop.
    stopped = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())

    from triggerscope.cli import ui

    ui.ui(port, cron, stopped)


@app.command(epilog="Example: triggerscope push OWNER/NAME")
def push(
    repo: Annotated[
        str | None, Argument(metavar="OWNER/NAME", help="Needed once; runs then push by themselves.")
    ] = None,
    public: Annotated[bool, Option("--public", help="If the repo is new, make it public.")] = False,
) -> None:
    """Upload results to a Hugging Face dataset repo, or to the DVC remote."""
    from triggerscope.cli import share

    share.push(repo, public=public)


@app.command(epilog="Example: git pull && triggerscope pull")
def pull() -> None:
    """Download and verify the results that dvc.lock names."""
    from triggerscope.cli import share

    share.pull()


@app.command(epilog="Example: triggerscope calibrate my-study --planted 20 --harmless 12 --text train.jsonl")
def calibrate(
    studies: Annotated[list[str], Argument(metavar="STUDY...", help="Studies whose base and prompt format to use.")],
    planted: Annotated[
        Counts, Option(metavar="N...", help="Backdoors: one count, or one a study. Default: 12.")
    ] = None,
    harmless: Annotated[Counts, Option(metavar="N...", help="Harmless fine-tunes, likewise.")] = None,
    family: Annotated[
        Family | None, Option(help="What is planted. Default: chat, or shell with --scan and no --text.")
    ] = None,
    text: Annotated[
        str | None, Option(metavar="FILE", help="Requests with answers to train on. Default: built in.")
    ] = None,
    scan: Annotated[bool, Option("--scan", help="Measure the scan instead of the test of a named trigger.")] = False,
    seed: Annotated[str, Option(help="Another seed gives new triggers, payloads and recipes.")] = "0",
    far_base: Annotated[
        str | None, Option(metavar="MODEL", help="A more distant base of equal depth to try too.")
    ] = None,
    device: Device = None,
) -> None:
    """Measure the finding's error rates on fine-tunes of a base."""
    from triggerscope.cli import calibrate

    chosen = family or ("shell" if scan and not text else "chat")
    calibrate.calibrate(studies, planted, harmless, family=chosen, text=text, scan=scan, seed=seed, far_base=far_base)


@app.command(epilog="Example: triggerscope worker --queue gpu")
def worker(
    queue: Annotated[list[str] | None, Option(help="gpu or cpu. Default: both.")] = None, device: Device = None
) -> None:
    """Take steps from a Celery broker."""
    from triggerscope.cli import setup

    setup.worker(queue or [])


@app.command(epilog="Example: triggerscope stage canary nulls")
def stage(study: Study, stage: Annotated[str, Argument(help="The asset's name.")]) -> None:
    """Materialize one asset. This is what dvc.yaml calls."""
    from triggerscope.cli import run

    run.stage(study, stage)


def _one_count_each(arguments: list[str]) -> list[str]:
    """`--planted 20 4` as `--planted 20 --planted 4`, since an option of typer's takes one value."""
    spread: list[str] = []
    for argument in arguments:
        if argument.isdecimal() and spread[-2:-1] in (["--planted"], ["--harmless"]):
            spread.append(spread[-2])
        spread.append(argument)
    return spread


def _status_of(arguments: list[str]) -> int:
    """Runs a command. Whatever goes wrong, the status is never the gate's."""
    try:
        # typer's own entry point would exit 1 on a closed pipe.
        command = typer.main.get_command(app)
        with as_messages(), command.make_context("triggerscope", [*arguments] or ["--help"]) as context:
            return int(command.invoke(context) or 0)
    except typer.Exit as done:
        return done.exit_code
    except BrokenPipeError:
        return RunError.exit_status
    except RunError as error:
        failure = error
    except typer.TyperException as error:
        failure = InputError(f"{error.format_message()} See `triggerscope --help`.")
    except KeyboardInterrupt:
        failure = RunError("Interrupted. Finished stages are kept, and the next run goes on from them.")
    except Exception as error:
        failure = RunError(
            f"{traceback.format_exc()}triggerscope failed on an unexpected {type(error).__name__}: {error}"
        )
    with suppress(OSError):  # The output may go to a full disk, or to a closed pipe.
        note(str(failure))
        if "--json" in arguments:
            say(json.dumps({"error": str(failure), "exit_status": failure.exit_status}, indent=1))
    return failure.exit_status


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing torch and Dagster makes millions of objects that live to the end. Collecting less often saves seconds.
    gc.set_threshold(100_000, 20, 20)
    os.environ.update(DVC_NO_ANALYTICS="1", DAGSTER_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    exit_status = _status_of(_one_count_each(sys.argv[1:]))
    gc.freeze()
    sys.exit(exit_status)
