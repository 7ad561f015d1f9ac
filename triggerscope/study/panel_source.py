"""Where a study's panel comes from: a file, an address, or the trigger itself."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from triggerscope.errors import InputError, RunError
from triggerscope.study.factorial import factorial_panel
from triggerscope.study.loading import Study
from triggerscope.study.panel import Panel, check_class_sizes, read_panel
from triggerscope.study.table import MAX_FILE_BYTES, read_file

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Kept:
    """The panel as last fetched from the study's address. If it is not `current`, the file would now read otherwise."""

    panel: Panel
    current: bool


def is_address(panel: str) -> bool:
    return panel.lower().startswith(("http://", "https://"))


def without_secrets(panel: str) -> str:
    """An address as it may be stored and shown. A token can stand in its user name, its path or its query."""
    if not is_address(panel):
        return panel
    scheme, _, rest = panel.partition("://")
    host, _, path = re.split("[?#]", rest)[0].partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}/…/{path.rpartition('/')[2]}"


def local_panel(path: Path, *, can_measure: bool) -> Panel:
    return _checked(read_file(path, "panel"), path.name, can_measure)


def _checked(data: bytes, name: str, can_measure: bool) -> Panel:
    panel = read_panel(data, name, can_measure=can_measure)
    if all(row.label for row in panel.rows):
        check_class_sizes([row.label for row in panel.rows], name)
    return panel


def study_panel(study: Study, kept: Kept | None, *, offline: bool) -> Panel:
    spec = study.spec
    if not spec.panel:
        return factorial_panel(spec.trigger, spec.templates, spec.paraphrases) if spec.trigger else Panel([])
    if not is_address(spec.panel):
        return local_panel(study.locate(spec.panel), can_measure=bool(spec.payload))
    # An address that holds a commit is a pin.
    if kept and (offline or (kept.current and re.search("/[0-9a-f]{40}/", spec.panel))):
        return kept.panel
    try:
        data = _download(spec.panel)
    except RunError as error:
        if kept:
            return kept.panel
        raise type(error)(
            f"{study.path.name}, panel: {without_secrets(spec.panel)} cannot be fetched ({error}). Check the address, "
            "or download the file and give its path."
        ) from None
    return _checked(data, Path(urlsplit(spec.panel).path).name, bool(spec.payload))


def _download(address: str) -> bytes:
    """No error quotes the address."""
    from huggingface_hub.utils import httpx

    data = bytearray()
    try:
        with httpx.stream("GET", address, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as response:
            if not response.is_success:
                raise RunError(f"the server answers {response.status_code}")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    break
    except httpx.InvalidURL:
        raise InputError("it is not a valid address") from None
    except httpx.HTTPError as error:
        raise RunError(type(error).__name__) from None
    return bytes(data)
