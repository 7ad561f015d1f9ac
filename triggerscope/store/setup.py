"""Makes a folder a workspace. Nothing that is already there is overwritten."""

import shutil
from pathlib import Path

from dvc.config import Config

from triggerscope.files import write_text
from triggerscope.locks import locked
from triggerscope.store.remote import editing
from triggerscope.workspace import Workspace, shipped


def prepare(workspace: Workspace) -> None:
    """DVC with its analytics off, and git told to leave artifacts, caches and tokens alone."""
    root = workspace.root
    with locked(workspace.lock(".setup")):
        _ignore(root / ".gitignore", "/.triggerscope/", "/data/artifacts/")
        # Also without git, so that a later `git init` cannot pick up a token.
        _ignore(root / ".dvc" / ".gitignore", "/config.local", "/tmp", "/cache", "/.*.tmp")
        if not (root / ".dvc" / "config").is_file():
            write_text(root / ".dvc" / "config", "[core]\n    analytics = false\n    check_update = false\n")
        # Whether there is git is a fact about this copy, and can change.
        in_git = any((folder / ".git").exists() for folder in (root, *root.parents))
        if in_git == ("no_scm" in Config(str(root / ".dvc")).read("local").get("core", {})):
            with editing(workspace, "local") as local:
                local["core"].pop("no_scm") if in_git else local["core"].update(no_scm=True)


def add_examples(workspace: Workspace) -> None:
    """The example studies and their panels."""
    examples = [*shipped().glob("data/studies/*.yaml"), *shipped().glob("data/panels/*")]
    for source in examples:
        target = workspace.root / source.relative_to(shipped())
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)


def _ignore(path: Path, *patterns: str) -> None:
    old = path.read_bytes() if path.is_file() else b""
    if missing := [pattern for pattern in patterns if pattern.encode() not in old.splitlines()]:
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write("\n" * (old[-1:] not in (b"", b"\n")) + "".join(f"{pattern}\n" for pattern in missing))
