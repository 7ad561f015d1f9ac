"""The Hub's failures in plain words. No message here quotes a request, so none can hold a token."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx

from triggerscope.errors import RunError, causes

HUB_ERRORS = (httpx.HTTPError, OfflineModeIsEnabled, LocalEntryNotFoundError, HFValidationError)


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error, which the client may have wrapped in another."""
    responses = (getattr(cause, "response", None) for cause in causes(error))
    return next((int(response.status_code) for response in responses if response is not None), None)


def is_refusal(error: BaseException) -> bool:
    """Whether the Hub said no, so that waiting will not help."""
    return status_of(error) in (400, 401, 403, 404) or isinstance(error, HFValidationError)


def explain(error: BaseException, what: str) -> str:
    status = status_of(error)
    if isinstance(error, HFValidationError):
        return f"The {what} is not a valid Hub id, which looks like OWNER/NAME."
    if status in (401, 403):
        return (
            f"The Hub refused access to the {what} ({status}). Check the name. If it is private or gated, ask for "
            "access on its page, then run `hf auth login` or set HF_TOKEN; pushing needs a token that can write."
        )
    if status == 404:
        return f"The Hub has no {what} (404). Check the name and revision, and that your account can see it."
    if status == 429:
        return f"The Hub is limiting requests for the {what} (429). Wait a few minutes, and log in for a higher limit."
    if status:
        return f"The Hub failed on the {what} ({status}). Try again later."
    return f"The Hub cannot be reached, and the {what} is not cached here. Check the network and HF_HUB_OFFLINE."


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except HUB_ERRORS as error:
        raise RunError(explain(error, what)) from None
