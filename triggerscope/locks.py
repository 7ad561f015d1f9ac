"""Locks that the operating system releases when their process dies, however it dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from triggerscope.terminal import note


@contextmanager
def locked(path: Path, what: str | None = None) -> Iterator[None]:
    """Wait for the lock, saying `what` is waited for. A thread may take a lock that it already holds."""
    lock = FileLock(path, is_singleton=True)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        if what:
            note(f"Waiting for {what}, which another run is using.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
