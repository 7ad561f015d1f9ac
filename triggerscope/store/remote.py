"""The Hub repo as a DVC remote: what git shares about it, and what stays in this copy of the workspace."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from dvc.config import Config

from triggerscope.errors import InputError
from triggerscope.files import replacing, write_text
from triggerscope.workspace import Workspace

NAME = "hub"
PREFIX = "dvc"


def _config(workspace: Workspace) -> Config:
    return Config(str(workspace.root / ".dvc"))


@contextmanager
def editing(workspace: Workspace, level: Literal["repo", "local"]) -> Iterator[dict[str, Any]]:
    """DVC rewrites its config in place, where a kill or a full disk would lose it, so it is given a copy to edit."""
    config = _config(workspace)
    path = Path(config.files[level])
    with replacing(path) as copy:
        copy.touch(0o600 if level == "local" else 0o666)
        copy.write_bytes(path.read_bytes() if path.is_file() else b"")
        config.files[level] = str(copy)
        with config.edit(level) as settings:
            yield settings


def _url(repo: str) -> str:
    from huggingface_hub import constants

    return f"{constants.ENDPOINT}/datasets/{repo}/resolve/main/{PREFIX}"


def configured_repo(workspace: Workspace) -> str | None:
    """The Hub repo that .dvc/config names. One on another host is refused, so that no token goes there."""
    url = _config(workspace).read("repo").get("remote", {}).get(NAME, {}).get("url", "")
    match = re.search(f"/datasets/([^/]+/[^/]+)/resolve/main/{PREFIX}$", url)
    if match and url != _url(match[1]):
        raise InputError(
            f".dvc/config: the remote {NAME} is at {url[: match.start()]}, which is not the Hub in use. If you trust "
            "that host with your token, set HF_ENDPOINT to it."
        )
    return match[1] if match else None


def default_remote(workspace: Workspace) -> str | None:
    name: str | None = _config(workspace)["core"].get("remote")
    return name


def share(workspace: Workspace, repo: str) -> None:
    """Name the repo in .dvc/config, for stock `dvc pull`. A default remote of the user's own stays the default."""
    with editing(workspace, "repo") as config:
        # Without `verify`, DVC accepts a corrupted download.
        config["remote"][NAME] = {"url": _url(repo), "verify": True}
        config["core"].setdefault("remote", NAME)


def authorise(workspace: Workspace, repo: str, token: str | None) -> None:
    """Give stock DVC the token, in the file that git ignores."""
    with editing(workspace, "local") as config:
        config["remote"].pop(NAME, None)
        if token:
            # The address stands beside the token, so that a change to the shared file cannot redirect it.
            # DVC drops a header of this name, and of no other, on a redirect to another host.
            secret = {"auth": "custom", "custom_auth_header": "Authorization", "password": f"Bearer {token}"}
            config["remote"][NAME] = {"url": _url(repo), **secret}


def pushes_to(workspace: Workspace) -> str | None:
    """The repo that runs push to. It is not in git, so a clone never uploads to its origin's repo by itself."""
    path = workspace.local / "push-to"
    return path.read_text().strip() if path.is_file() else None


def push_after_runs(workspace: Workspace, repo: str) -> None:
    write_text(workspace.local / "push-to", repo + "\n")
