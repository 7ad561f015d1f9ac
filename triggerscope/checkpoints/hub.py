"""Models on the Hub: which commit a name stands for, and that commit's files."""

from collections.abc import Collection
from pathlib import Path

from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

from triggerscope.checkpoints.layout import ADAPTER_CONFIG, CONFIG
from triggerscope.errors import InputError, RunError
from triggerscope.hub_errors import HUB_ERRORS, explain, explained, is_refusal

_TIMEOUT_SECONDS = 15


class Unreachable(RunError):
    """The Hub did not answer, which says nothing of the model."""


def list_commit(repo: str, revision: str | None) -> tuple[str, Collection[str]]:
    """The commit that a revision stands for now, and its files."""
    try:
        info = model_info(repo, revision=revision, timeout=_TIMEOUT_SECONDS)
    except HUB_ERRORS as error:
        message = explain(error, f"model {repo}" + (f" at {revision}" if revision else ""))
        raise (InputError if is_refusal(error) else Unreachable)(message) from None
    return str(info.sha), [sibling.rfilename for sibling in info.siblings or ()]


def list_cached(repo: str, revision: str | None, inside: str, file: str | None) -> tuple[str, Collection[str]] | None:
    """As `list_commit`, as far as the local cache knows. `inside` is a subfolder with its slash, or empty."""
    for name in [file] if file else [CONFIG, ADAPTER_CONFIG]:
        cached = try_to_load_from_cache(repo, inside + name, revision=revision)
        if isinstance(cached, str):
            snapshot = Path(cached).parents[(inside + name).count("/")]
            return snapshot.name, [
                path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()
            ]
    return None


def fetch(repo: str, commit: str, name: str) -> Path:
    """A commit never changes, so a cached file needs no network."""
    with explained(f"model {repo}"):
        return Path(hf_hub_download(repo, name, revision=commit))
