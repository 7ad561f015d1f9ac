"""The two kinds of failure that reach a user as a message instead of a traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

# The exit status when a gate fails on a finding. Nothing else exits with it.
GATE_FAILED = 1


class RunError(Exception):
    """Something outside the user's files went wrong. The message says what to do."""

    exit_status = 3


class InputError(RunError, ValueError):
    """A file, option or argument is wrong. Each problem is one line of the message."""

    exit_status = 2

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


@contextmanager
def as_messages() -> Iterator[None]:
    """A full or read-only disk can stop any line of code, and is nobody's bug."""
    try:
        yield
    except Exception as error:
        for cause in causes(error):
            number = cause.errno if isinstance(cause, OSError) else None
            in_database = getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
            if in_database or number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise RunError("The disk is full. Free some space and run again; finished stages are kept.") from None
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS):
            raise RunError(f"{error.filename}: {error.strerror}. Run in a folder that you can write to.") from None
        raise


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, then each one that it wraps."""
    while error is not None:
        yield error
        error = error.__cause__
