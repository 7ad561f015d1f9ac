"""A file of prompts as rows of named cells, whatever its format. No cell's text is changed or converted."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path
from typing import Any

from triggerscope.errors import InputError
from triggerscope.files import decode
from triggerscope.study.schema import MAX_PANEL_ROWS

Record = tuple[str, dict[str, Any]]
"""Where a row is, for messages, and its cells by column."""

# Columns that can hold what is asked. A row with one of them is a header.
ASKING = ("prompt", "instruction", "messages", "conversations", "text", "input", "question")
_OF_A_PANEL = ("id", "class", "fired", "samples", "group", "n_tokens", "has_marker")
COLUMNS = (*ASKING, "system", "history", "context", "answer", *_OF_A_PANEL)
# Columns whose misspelling would silently change a result.
_SPELT_WITH_CARE = ("prompt", "system", "input", *_OF_A_PANEL)
_OTHER_NAMES = {
    "label": "class",
    "system_prompt": "system",
    "system_message": "system",
    "conversation": "conversations",
    "output": "answer",
    "response": "answer",
    "completion": "answer",
}
_PUBLISHED_NAMES = {"user": "prompt", "cid": "id", "k": "fired", "n": "samples", "bin": "group"}
# Rows of a title that may stand above the header.
_HEADER_WITHIN = 50
# Characters of a line that are looked at for a header.
_LONGEST_HEADER = 10_000
MAX_FILE_BYTES = 500_000_000


def read_file(path: Path, key: str) -> bytes:
    """The bytes of the file that a study names under `key`, up to one more than the limit."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{key} {os.path.normpath(path)}: {error.strerror}. Paths start from the study file."
        ) from None


def read_table(data: bytes, name: str) -> list[Record]:
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{name}: is over the limit of {MAX_FILE_BYTES // 10**6} MB.")
    suffix = name.rpartition(".")[2].lower()
    if suffix == "xlsx":
        records = _sheet(data, name)
    elif suffix == "parquet":
        records = _parquet(data, name)
    elif suffix == "txt":
        records = _text(_without_nulls(data, name), name)
    elif suffix in ("csv", "tsv"):
        records = _delimited(_without_nulls(data, name), name, "\t,;" if suffix == "tsv" else ",;\t")
    elif suffix in ("json", "jsonl", "ndjson"):
        records = _json(decode(data, name), name, lines=suffix != "json")
    else:
        raise InputError(f"{name}: prompts are read from a .csv, .tsv, .txt, .json, .jsonl, .parquet or .xlsx file.")
    rows = list(islice(records, MAX_PANEL_ROWS + 1))
    if not 0 < len(rows) <= MAX_PANEL_ROWS:
        raise InputError(f"{name}: has {'too many' if rows else 'no'} rows. It may have 1 to {MAX_PANEL_ROWS:,}.")
    return rows


def _without_nulls(data: bytes, name: str) -> str:
    """UTF-16 with no byte order mark decodes as UTF-8, with a null beside each letter."""
    text = decode(data, name)
    if "\0" in text:
        raise InputError(f"{name}: the text is not UTF-8. Save the file as UTF-8.")
    return text


def _plain(header: Any) -> str:
    return re.sub(r"[\s_-]+", "_", str(header if header is not None else "").strip().lower())


def _columns(headers: Sequence[Any], where: str) -> dict[int, str]:
    """Which cell holds which column. Other columns are the user's own, and are ignored."""
    names = [re.sub(r".+_token_bearing$", "has_marker", _plain(header)) for header in headers]
    # One letter means a firing count only in the published layout.
    others = _OTHER_NAMES | (_PUBLISHED_NAMES if "user" in names and not set(ASKING) & set(names) else {})
    for i, name in enumerate(names):
        if name in others and others[name] not in names:
            names[i] = others[name]
    problems = [f'{where}: there are two columns named "{name}".' for name in COLUMNS if names.count(name) > 1]
    for header, name in zip(headers, names, strict=True):
        close = get_close_matches(name, [column for column in _SPELT_WITH_CARE if column not in names], 1, 0.8)
        if close and name not in COLUMNS:
            problems.append(f'{where}: column "{header}" looks like "{close[0]}". Correct it, or rename it clearly.')
    if problems:
        raise InputError(*problems)
    return {i: name for i, name in enumerate(names) if name in COLUMNS}


def _is_header(cells: Sequence[Any]) -> bool:
    names = {_OTHER_NAMES.get(name, name) for name in map(_plain, cells)}
    return bool(names & set(ASKING)) or {"user", "cid"} <= names


def _known_columns(cells: Sequence[Any]) -> int:
    return sum(name in (*COLUMNS, *_OTHER_NAMES, *_PUBLISHED_NAMES) for name in map(_plain, cells))


def _find_header(rows: Sequence[Sequence[Any]]) -> int | None:
    """The first header, unless it is one cell that could be a title and a row of several known columns follows."""
    headers = [i for i, cells in enumerate(rows) if _is_header(cells)]
    wide = [i for i in headers if _known_columns(rows[i]) > 1]
    if headers and wide and sum(bool(_plain(cell)) for cell in rows[headers[0]]) == 1:
        return wide[0]
    return headers[0] if headers else None


def _no_header(name: str) -> InputError:
    return InputError(
        f'{name}: none of the first {_HEADER_WITHIN} rows is a header with a "prompt" column, or one named '
        f"{', '.join(ASKING[1:])}."
    )


def _under_header(rows: Iterable[Sequence[Any]], name: str) -> Iterator[Record]:
    """Rows above the header are a title, and are skipped like blank ones."""
    rest = iter(rows)
    top = list(islice(rest, _HEADER_WITHIN))
    if (at := _find_header(top)) is None:
        raise _no_header(name)
    header, numbered = top[at], enumerate(chain(top[at + 1 :], rest), at + 2)
    columns = _columns(header, f"{name}, row {at + 1}")
    width = max(i for i, cell in enumerate(header) if _plain(cell)) + 1
    for number, cells in numbered:
        where = f"{name}, row {number}"
        if _is_header(cells) and len(header) > 1 and list(map(_plain, cells)) == list(map(_plain, header)):
            raise InputError(f"{where}: repeats the header. Delete that row.")
        if any(map(_plain, cells[width:])):
            raise InputError(f"{where}: has more cells than the header. Quote a prompt that holds the separator.")
        if any(cell is not None and str(cell).strip() for cell in cells):
            yield where, {column: cells[i] for i, column in columns.items() if i < len(cells)}


def _text(text: str, name: str) -> Iterator[Record]:
    """A table if it has a table's header, and otherwise one prompt a line."""
    lines = re.split("\r\n|\r|\n", text)
    separator, header = _separator(text, ",;\t")
    if separator and _known_columns(header) > 1:
        return _delimited(text, name, separator)
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if numbered and _plain(numbered[0][1]) == "prompt":
        del numbered[0]
    return ((f"{name}, line {number}", {"prompt": line}) for number, line in numbered)


def _separator(text: str, separators: str) -> tuple[str | None, Sequence[str]]:
    """The one that shows a header with the most known columns, and that header."""
    lines = [line[:_LONGEST_HEADER] for line in islice(io.StringIO(text, newline=""), _HEADER_WITHIN)]
    headers = {}
    for separator in separators:
        rows = [next(csv.reader([_unpadded(line, separator)], delimiter=separator), []) for line in lines]
        if (at := _find_header(rows)) is not None:
            headers[separator] = rows[at], lines[at].rstrip("\r\n").split(separator)
    best = max(headers, key=lambda separator: _known_columns(headers[separator][0]), default=None)
    return best, [cell.replace('"', "") for cell in headers[best][1]] if best else []


def _unpadded(text: str, separator: str) -> str:
    """Without the one space that follows each separator. A quoted cell stays as it is."""
    return re.sub(f'(?m)(?:^|({separator}) ?)("(?:[^"]|"")*+")?', r"\1\2", text)


def _delimited(text: str, name: str, separators: str) -> Iterator[Record]:
    # Where every line ends the Windows way, so do the lines inside a prompt, and nobody typed that.
    if text.count("\r\n") == text.count("\n"):
        text = text.replace("\r\n", "\n")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, header = _separator(text, separators)
    if separator is None:
        raise _no_header(name)
    if len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell):
        text = _unpadded(text, separator)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    try:
        records = list(islice(_under_header(reader, name), MAX_PANEL_ROWS + 1))
    except csv.Error as error:
        raise InputError(
            f'{name}, line {reader.line_num}: {error}. Put a prompt that holds " in quotes, and double the ".'
        ) from None
    _refuse_padding([next((cells[key] for key in ASKING if key in cells), "") for _, cells in records], header, name)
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


def _parquet(data: bytes, name: str) -> Iterator[Record]:
    from pyarrow import ArrowException, parquet

    try:
        batches = parquet.ParquetFile(io.BytesIO(data)).iter_batches()
        rows = list(islice((row for batch in batches for row in batch.to_pylist()), MAX_PANEL_ROWS + 1))
    except (ArrowException, OSError) as error:
        raise InputError(f"{name}: is not a readable Parquet file ({error}).") from None
    return _objects([(f"row {i}", row) for i, row in enumerate(rows, 1)], name)


def _json(text: str, name: str, *, lines: bool) -> Iterator[Record]:
    def parse(source: str, first_line: int) -> Any:
        try:
            # Numbers stay as typed, so that a prompt of 1.10 is not read as 1.1.
            return json.loads(source, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {first_line + error.lineno - 1}: is not JSON ({error.msg}).") from None

    # Each layout is also saved under the other's suffix. In one JSON document, a comma parts any two objects.
    if (lines or re.search(r"}\s*\n{", text)) and not text.lstrip().startswith("["):
        items = [(f"line {i}", parse(line, i)) for i, line in enumerate(text.split("\n"), 1) if line.strip()]
    else:
        document = parse(text, 1)
        rows = document.get("conditions") if isinstance(document, dict) else document
        if not isinstance(rows, list):
            raise InputError(f'{name}: must be a list of rows, or an object with such a list under "conditions".')
        items = [(f"row {i}", row) for i, row in enumerate(rows, 1)]
    return _objects(items, name)


def _objects(items: Sequence[tuple[str, Any]], name: str) -> Iterator[Record]:
    """A bare string is a prompt, and a bare list a conversation."""
    known: dict[tuple[str, ...], dict[int, str]] = {}
    for place, item in items:
        where = f"{name}, {place}"
        if isinstance(item, str | list):
            item = {"prompt": item}
        if not isinstance(item, dict):
            raise InputError(f'{where}: must be an object with a "prompt".')
        keys = tuple(item)
        if keys not in known:
            known[keys] = _columns(keys, where)
        yield where, {column: item[keys[i]] for i, column in known[keys].items()}
