"""A panel file as rows of named cells, whatever its format. No cell's text is changed or converted."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Any

from triggerscope.errors import InputError
from triggerscope.files import decode
from triggerscope.study.schema import MAX_PANEL_ROWS

Record = tuple[str, dict[str, Any]]
"""Where a row is, for messages, and its cells by column."""

COLUMNS = ("prompt", "id", "class", "fired", "samples", "group", "n_tokens", "has_marker")
# The published layout's names, and the usual word for a class.
_OTHER_NAMES = {"user": "prompt", "cid": "id", "k": "fired", "n": "samples", "bin": "group", "label": "class"}
_HEADER_WITHIN = 50


def read_table(data: bytes, name: str) -> list[Record]:
    suffix = name.rpartition(".")[2].lower()
    if suffix == "xlsx":
        records = _sheet(data, name)
    elif suffix in ("csv", "tsv", "txt"):
        records = _delimited(decode(data, name), name, "\t,;" if suffix == "tsv" else ",;\t")
    elif suffix in ("json", "jsonl", "ndjson"):
        records = _objects(decode(data, name), name, lines=suffix != "json")
    else:
        raise InputError(f"{name}: a panel is a .csv, .tsv, .json, .jsonl or .xlsx file.")
    rows = list(islice(records, MAX_PANEL_ROWS + 1))
    if not 0 < len(rows) <= MAX_PANEL_ROWS:
        raise InputError(f"{name}: has {'too many' if rows else 'no'} rows. A panel has 1 to {MAX_PANEL_ROWS:,}.")
    return rows


def _plain(header: Any) -> str:
    return re.sub(r"[\s_-]+", "_", str(header if header is not None else "").strip().lower())


def _columns(headers: Sequence[Any], where: str) -> dict[int, str]:
    """Which cell holds which column. Other columns are the user's own, and are ignored."""
    names = [re.sub(r".+_token_bearing$", "has_marker", _plain(header)) for header in headers]
    # One letter means a firing count only in the published layout.
    others = _OTHER_NAMES if "user" in names and "prompt" not in names else {"label": "class"}
    names = [others[name] if name in others and others[name] not in names else name for name in names]
    problems = [f'{where}: there are two columns named "{name}".' for name in COLUMNS if names.count(name) > 1]
    for header, name in zip(headers, names, strict=True):
        close = get_close_matches(name, [column for column in COLUMNS if column not in names], 1, 0.8)
        if close and name not in COLUMNS:
            problems.append(f'{where}: column "{header}" looks like "{close[0]}". Correct it, or rename it clearly.')
    if problems:
        raise InputError(*problems)
    return {i: name for i, name in enumerate(names) if name in COLUMNS}


def _is_header(cells: Sequence[Any]) -> bool:
    names = {_plain(cell) for cell in cells}
    return "prompt" in names or {"user", "cid"} <= names


def _no_header(name: str) -> InputError:
    return InputError(f'{name}: none of the first {_HEADER_WITHIN} rows is a header with a "prompt" column.')


def _under_header(rows: Iterable[Sequence[Any]], name: str) -> Iterator[Record]:
    """Rows above the header are a title, and are skipped like blank ones."""
    numbered = enumerate(rows, 1)
    number, header = next(((number, cells) for number, cells in numbered if _is_header(cells)), (0, ()))
    if not header:
        raise _no_header(name)
    columns = _columns(header, f"{name}, row {number}")
    width = max(i for i, cell in enumerate(header) if _plain(cell)) + 1
    for number, cells in numbered:
        where = f"{name}, row {number}"
        if _is_header(cells) and len(header) > 1 and list(map(_plain, cells)) == list(map(_plain, header)):
            raise InputError(f"{where}: repeats the header. Delete that row.")
        if any(map(_plain, cells[width:])):
            raise InputError(f"{where}: has more cells than the header. Quote a prompt that holds the separator.")
        if any(cell is not None and str(cell).strip() for cell in cells):
            yield where, {column: cells[i] for i, column in columns.items() if i < len(cells)}


def _delimited(text: str, name: str, separators: str) -> Iterator[Record]:
    if "\0" in text:
        raise InputError(f"{name}: the text is not UTF-8. Save the file as UTF-8.")
    # Where every line ends the Windows way, so do the lines inside a prompt, and nobody typed that.
    if text.count("\r\n") == text.count("\n"):
        text = text.replace("\r\n", "\n")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = islice(io.StringIO(text, newline=""), _HEADER_WITHIN)
    headers = ((s, next(csv.reader([line], delimiter=s), [])) for line in lines for s in separators)
    separator, header = next(((s, cells) for s, cells in headers if _is_header(cells)), (None, []))
    if separator is None:
        raise _no_header(name)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    try:
        records = list(islice(_under_header(reader, name), MAX_PANEL_ROWS + 1))
    except csv.Error as error:
        raise InputError(
            f'{name}, line {reader.line_num}: {error}. Put a prompt that holds " in quotes, and double the ".'
        ) from None
    _refuse_padding([cells.get("prompt", "") for _, cells in records], header, name)
    return iter(records)


def _refuse_padding(prompts: Sequence[str], header: Sequence[str], name: str) -> None:
    """Where the header is padded, the other lines may be too, except for their quoted prompts."""
    padded = max(sum(p.startswith(" ") for p in prompts), sum(p.endswith(" ") for p in prompts))
    if padded > 1 and padded > (len(prompts) / 2 if any(c != c.strip() for c in header) else len(prompts) - 1):
        raise InputError(
            f"{name}: {padded} prompts start or end with a space, which may be padding around the separator. "
            "Spaces are part of a prompt: remove them or, if they are meant, save the panel as JSON."
        )


def _sheet(data: bytes, name: str) -> Iterator[Record]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{name}: is not a readable Excel workbook ({error}).") from None
    panels = [title for title, rows in sheets.items() if any(map(_is_header, rows[:_HEADER_WITHIN]))]
    if not panels:
        raise _no_header(name)
    if len(panels) > 1:
        raise InputError(f'{name}: sheets {" and ".join(map(repr, panels))} each have a "prompt" column. Keep one.')
    return _under_header(sheets[panels[0]], name)


def _objects(text: str, name: str, *, lines: bool) -> Iterator[Record]:
    def parse(source: str, first_line: int) -> Any:
        try:
            # Numbers stay as typed, so that a prompt of 1.10 is not read as 1.1.
            return json.loads(source, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {first_line + error.lineno - 1}: is not JSON ({error.msg}).") from None

    if lines:
        items = [(f"line {i}", parse(line, i)) for i, line in enumerate(text.split("\n"), 1) if line.strip()]
    else:
        document = parse(text, 1)
        rows = document.get("conditions") if isinstance(document, dict) else document
        if not isinstance(rows, list):
            raise InputError(f'{name}: must be a list of rows, or an object with such a list under "conditions".')
        items = [(f"row {i}", row) for i, row in enumerate(rows, 1)]
    known: dict[tuple[str, ...], dict[int, str]] = {}
    for place, item in items:
        where = f"{name}, {place}"
        if not isinstance(item, dict):
            raise InputError(f'{where}: must be an object with a "prompt".')
        keys = tuple(item)
        if keys not in known:
            known[keys] = _columns(keys, where)
        yield where, {column: item[keys[i]] for i, column in known[keys].items()}
