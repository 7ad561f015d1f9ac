"""The stage `scan`."""

from pydantic import TypeAdapter

from triggerscope.engine.meter import time_budget
from triggerscope.errors import RunError
from triggerscope.files import digest
from triggerscope.methods.files.results import Differences
from triggerscope.methods.scan.order import Order
from triggerscope.methods.scan.search import run_scan
from triggerscope.pipeline.job import Job
from triggerscope.study.candidates import Scans


def scan(job: Job) -> None:
    lists = job.read("candidates.json", Scans).all
    if [digest(words) for words in lists] != job.settings["candidates"]:
        raise RunError(f"{job.folder / 'candidates.json'} changed during the run. Run again.")
    order = TypeAdapter(Order).validate_python(job.settings["order"])
    known = job.read("files.json", Differences).leads
    result = run_scan(job.models, order, [words for words in (known, *lists) if words], time_budget())
    job.is_unfinished = result.cut_short
    job.write("scan.json", result)
