"""DVC's cache objects to and from a Hugging Face dataset repo, laid out as a DVC HTTP remote."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import CommitOperationAdd, HfApi, RepoFile, get_session, get_token
from huggingface_hub.errors import RemoteEntryNotFoundError
from huggingface_hub.utils import disable_progress_bars, httpx
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from triggerscope.errors import RunError
from triggerscope.files import replacing
from triggerscope.hub_errors import explained, is_broken_transfer, seconds_to_wait, status_of
from triggerscope.locks import locked
from triggerscope.progress import progress
from triggerscope.store import remote
from triggerscope.store.ledger import Ledger, Locked, folders_of, has_md5, objects_of
from triggerscope.terminal import note

T = TypeVar("T")

# The most files that the Hub advises for one commit.
_FILES_PER_COMMIT = 100
_ATTEMPTS = 6
# Seconds without a byte after which a request has failed.
_SILENCE_SECONDS = 120
# Seconds that are waited if the Hub asks. Its rate limits have windows of five minutes.
_LONGEST_WAIT_SECONDS = 310
_CARD = """---
tags: [triggerscope, dvc, interpretability]
viewer: false
---

# triggerscope artifacts

Activations, probe results, figures and reports from audits of language-model checkpoints. There
are no model weights here. The files hold the audited prompts and the models' answers to them.

This repo is a DVC remote: files under `dvc/` are named by their MD5, and the `dvc.lock` of the git
repository that they came from says which is which. In a clone of that repository, run
`triggerscope pull` or `dvc pull`.
"""


def _retried(call: Callable[[], T]) -> T:
    """huggingface_hub retries some requests, but not a commit, and by itself never gives up on a silent host."""

    def passing(error: BaseException) -> bool:
        if status := status_of(error):
            return (status == 429 or status >= 500) and (seconds_to_wait(error) or 0) <= _LONGEST_WAIT_SECONDS
        return isinstance(error, httpx.TransportError) or is_broken_transfer(error)

    def wait(state: Any) -> float:
        asked = seconds_to_wait(state.outcome.exception())
        if asked:
            note(f"The Hub asks for a wait of {asked} s.")
        return wait_exponential(multiplier=0.5)(state) if asked is None else asked

    def attempt() -> T:
        get_session().timeout = _SILENCE_SECONDS
        return call()

    retrying = Retrying(retry=retry_if_exception(passing), stop=stop_after_attempt(_ATTEMPTS), wait=wait, reraise=True)
    return retrying(attempt)


def _is_private(api: HfApi, repo: str) -> bool:
    return bool(_retried(lambda: api.dataset_info(repo, timeout=_SILENCE_SECONDS)).private)


def _remote_path(md5: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}(\.dir)?", md5):
        raise RunError(f"{md5!r} is not an MD5 hash. Restore dvc.lock from git.")
    return f"{remote.PREFIX}/files/md5/{md5[:2]}/{md5[2:]}"


def push(ledger: Ledger, entries: Locked, repo: str, *, public: bool = False) -> str:
    """Upload those of these entries' objects that the repo lacks, and say what went where."""
    api, workspace, objects = HfApi(), ledger.workspace, objects_of(entries)
    disable_progress_bars()
    with locked(workspace.lock(".push"), "the Hub repo"), explained(f"dataset repo {repo}"):
        _retried(lambda: api.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True))
        private = _is_private(api, repo)
        destination = f"the {'private' if private else 'PUBLIC'} repo {repo}"
        note(f"Pushing {', '.join(folders_of(entries))} to {destination}.")
        tree = _retried(lambda: list(api.list_repo_tree(repo, repo_type="dataset", recursive=True)))
        present = {item.path for item in tree if isinstance(item, RepoFile)}

        # A folder object goes after its members, so that an interrupted push never leaves one dangling.
        folders = [md5 for md5 in objects if md5.endswith(".dir") and _remote_path(md5) not in present]
        _require_cached(ledger, folders)
        files = [md5 for md5 in objects if not md5.endswith(".dir")]
        files += [member for md5 in folders for member in ledger.members(md5)]
        missing = [md5 for md5 in dict.fromkeys(files) if _remote_path(md5) not in present]
        _require_cached(ledger, missing)
        uploads: list[tuple[str, Path | bytes]] = [] if "README.md" in present else [("README.md", _CARD.encode())]
        uploads += [(_remote_path(md5), ledger.object_path(md5)) for md5 in (*missing, *folders)]

        def commit(start: int) -> None:
            operations = [CommitOperationAdd(*upload) for upload in uploads[start : start + _FILES_PER_COMMIT]]
            api.create_commit(repo, operations, commit_message="Add artifacts", repo_type="dataset")

        with progress("pushing", len(uploads), "file") as bar:
            for start in range(0, len(uploads), _FILES_PER_COMMIT):
                _retried(partial(commit, start))
                bar.update(_FILES_PER_COMMIT)
        remote.share(workspace, repo)
        remote.authorise(workspace, repo, get_token() if private else None)
    return f"Pushed {len(missing) + len(folders)} files of {', '.join(folders_of(entries))} to {destination}."


def _require_cached(ledger: Ledger, objects: Iterable[str]) -> None:
    if absent := [md5 for md5 in objects if not ledger.is_cached(md5)]:
        raise RunError(
            f"{len(absent)} artifacts in dvc.lock are neither in the repo nor whole in the local cache. Run "
            "`triggerscope run` on the studies that `triggerscope status` shows as out of date, then push again."
        )


def fetch(ledger: Ledger, entries: Locked, repo: str) -> int:
    """Download these entries' objects. Only one that matches its hash enters the cache."""
    api = HfApi()
    disable_progress_bars()

    def download(md5: str) -> None:
        path = _remote_path(md5)
        with tempfile.TemporaryDirectory(dir=ledger.workspace.local) as scratch:
            try:
                file = Path(_retried(lambda: api.hf_hub_download(repo, path, repo_type="dataset", local_dir=scratch)))
            except RemoteEntryNotFoundError:
                raise RunError(
                    f"The dataset repo {repo} lacks {path} (404). Whoever committed dvc.lock has not pushed it yet: "
                    "ask them to run `triggerscope push`."
                ) from None
            if not has_md5(file, md5):
                raise RunError(
                    f"{path} arrived corrupted from {repo}, and was refused. Pull again, or have it re-pushed."
                )
            with replacing(ledger.object_path(md5)) as target:
                shutil.move(file, target)

    def download_missing(objects: Iterable[str]) -> int:
        missing = [md5 for md5 in dict.fromkeys(objects) if _remote_path(md5) and not ledger.is_cached(md5)]
        with ThreadPoolExecutor(8) as pool, progress("pulling", len(missing), "file") as bar:
            for _ in pool.map(download, missing):
                bar.update()
        return len(missing)

    with explained(f"dataset repo {repo}"):
        private = _is_private(api, repo)
        count = download_missing(objects_of(entries))
        count += download_missing(member for md5 in objects_of(entries) for member in ledger.members(md5))
    remote.authorise(ledger.workspace, repo, get_token() if private else None)
    return count
