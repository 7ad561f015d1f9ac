"""The Hub's failures in plain words. No message here quotes a request, so none can hold a token."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx, parse_ratelimit_headers

from triggerscope.errors import RunError, causes

HUB_ERRORS = (httpx.HTTPError, OfflineModeIsEnabled, LocalEntryNotFoundError, HFValidationError)


def _response(error: BaseException) -> Any:
    """The Hub's answer behind an error, which the client may have wrapped in another."""
    responses = (getattr(cause, "response", None) for cause in causes(error))
    return next((response for response in responses if response is not None), None)


def status_of(error: BaseException) -> int | None:
    return getattr(_response(error), "status_code", None)


def seconds_to_wait(error: BaseException) -> int | None:
    """As long as the Hub asks. Its rate limits have windows of minutes."""
    headers = getattr(_response(error), "headers", {})
    if (limit := parse_ratelimit_headers(headers)) and not limit.remaining:
        return limit.reset_in_seconds + 1
    asked = headers.get("Retry-After", "")
    return int(asked) if asked.isdecimal() else None


def is_refusal(error: BaseException) -> bool:
    """Whether the Hub said no, so that waiting will not help."""
    return status_of(error) in (400, 401, 403, 404) or isinstance(error, HFValidationError)


def is_broken_transfer(error: BaseException) -> bool:
    """The client reports a failed upload, a short download and Xet's errors as bare built-in ones."""
    return type(error) in (RuntimeError, OSError, ConnectionError) and not getattr(error, "errno", None)


def explain(error: BaseException, what: str) -> str:
    status = status_of(error)
    if isinstance(error, HFValidationError):
        return f"The {what} is not a valid Hub id, which looks like OWNER/NAME."
    if status in (401, 403):
        return (
            f"The Hub refused access to the {what} ({status}). Check the name. If it is private or gated, ask for "
            "access on its page, then run `hf auth login` or set HF_TOKEN; pushing needs a token that can write."
        )
    if status == 402:
        return f"The Hub refused the {what} because your account has used up its allowance (402). See its billing page."
    if status == 404:
        return f"The Hub has no {what} (404). Check the name and revision, and that your account can see it."
    if status == 429:
        return f"The Hub is limiting requests for the {what} (429). Wait a few minutes, and log in for a higher limit."
    if status:
        return f"The Hub failed on the {what} ({status}). Try again later."
    if not isinstance(error, HUB_ERRORS):
        return f"A transfer for the {what} broke off. Check the network and the free disk space, and try again."
    return f"The Hub cannot be reached, and the {what} is not cached here. Check the network and HF_HUB_OFFLINE."


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (isinstance(error, HUB_ERRORS) or is_broken_transfer(error)):
            raise
        raise RunError(explain(error, what)) from None
