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

PREFIX = "dvc"
# The remote's name, and the one that it takes where the user has a remote of the first name.
_NAMES = ("hub", "triggerscope-hub")
_OUR_ADDRESS = re.compile(f"/datasets/([^/]+/[^/]+)/resolve/main/{PREFIX}$")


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


def name(workspace: Workspace) -> str:
    """What our remote is called here, or would be."""
    levels = [_config(workspace).read(level).get("remote", {}) for level in Config.LEVELS]
    addresses = {each: [level[each]["url"] for level in levels if "url" in level.get(each, {})] for each in _NAMES}
    free = [each for each in _NAMES if all(map(_OUR_ADDRESS.search, addresses[each]))]
    if not free:
        raise InputError(f"DVC already has remotes named {' and '.join(_NAMES)}. Rename one of them.")
    return next((each for each in free if addresses[each]), free[0])


def configured_repo(workspace: Workspace) -> str | None:
    """The Hub repo that .dvc/config names. One on another host is refused, so that no token goes there."""
    url = _config(workspace).read("repo").get("remote", {}).get(name(workspace), {}).get("url", "")
    match = _OUR_ADDRESS.search(url)
    if match and url != _url(match[1]):
        raise InputError(
            f".dvc/config: the remote {name(workspace)} is at {url[: match.start()]}, which is not the Hub in use. "
            "If you trust that host with your token, set HF_ENDPOINT to it."
        )
    return match[1] if match else None


def default_remote(workspace: Workspace) -> str | None:
    default: str | None = _config(workspace)["core"].get("remote")
    return default


def share(workspace: Workspace, repo: str) -> None:
    """Name the repo in .dvc/config, for stock `dvc pull`. It is the default only if there is no other remote."""
    ours, others = name(workspace), set(_config(workspace)["remote"])
    with editing(workspace, "repo") as config:
        # Without `verify`, DVC accepts a corrupted download.
        config["remote"][ours] = {"url": _url(repo), "verify": True}
        if others <= {ours}:
            config["core"].setdefault("remote", ours)


def authorise(workspace: Workspace, repo: str, token: str | None) -> None:
    """Give stock DVC the token, in the file that git ignores."""
    ours = name(workspace)
    with editing(workspace, "local") as config:
        config["remote"].pop(ours, None)
        if token:
            # The address stands beside the token, so that a change to the shared file cannot redirect it.
            # DVC drops a header of this name, and of no other, on a redirect to another host.
            secret = {"auth": "custom", "custom_auth_header": "Authorization", "password": f"Bearer {token}"}
            config["remote"][ours] = {"url": _url(repo), **secret}


def pushes_to(workspace: Workspace) -> str | None:
    """The repo that runs push to. It is not in git, so a clone never uploads to its origin's repo by itself."""
    path = workspace.local / "push-to"
    return path.read_text().strip() if path.is_file() else None


def push_after_runs(workspace: Workspace, repo: str) -> None:
    write_text(workspace.local / "push-to", repo + "\n")
