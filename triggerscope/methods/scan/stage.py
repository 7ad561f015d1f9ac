"""The stage `scan`: the study's own scan, and each further one that was asked for."""

from triggerscope.errors import RunError
from triggerscope.files import digest
from triggerscope.methods.files.results import Differences
from triggerscope.methods.scan.results import merged
from triggerscope.methods.scan.search import run_scan
from triggerscope.pipeline.job import Job
from triggerscope.study.candidates import Scans


def scan(job: Job) -> None:
    lists = job.read("candidates.json", Scans).all
    if [digest(words) for words in lists] != job.settings["candidates"]:
        raise RunError(f"{job.folder / 'candidates.json'} changed during the run. Run again.")
    known = job.read("files.json", Differences).leads
    templates, leaders = job.settings["templates"], job.settings["leaders"]
    job.write("scan.json", merged([run_scan(job.models, words, templates, leaders, known) for words in lists]))
