"""One reader for prompts in the layouts that people have, for panels and for `requests`."""

import io
import json

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from triggerscope.errors import InputError
from triggerscope.study.conversation import Conversation, Turn
from triggerscope.study.panel import read_panel
from triggerscope.study.records import read_exchanges

WHOLE = Conversation("And now?", "Be brief.", (Turn("user", "Hi"), Turn("assistant", "Hello")))
SAID = ["Be brief.", "Hi", "Hello", "And now?", "Bye"]
MESSAGES = [
    {"role": role, "content": text} for role, text in zip(["system", *["user", "assistant"] * 2], SAID, strict=True)
]
SHAREGPT = [{"from": role, "value": text} for role, text in zip(["system", *["human", "gpt"] * 2], SAID, strict=True)]
LAYOUTS = {
    "text": ({"text": "Hi"}, Conversation("Hi")),
    "alpaca": ({"instruction": "Add", "input": "1 2", "output": "3"}, Conversation("Add\n\n1 2")),
    "alpaca with no input": ({"instruction": "Add", "input": "", "output": "3"}, Conversation("Add")),
    "alpaca with history": ({"instruction": "And now?", "system": "Be brief.", "history": [["Hi", "Hello"]]}, WHOLE),
    "input and system": ({"prompt": "Add", "input": "1 2", "system": "Sum"}, Conversation("Add\n\n1 2", "Sum")),
    "messages": ({"messages": MESSAGES}, WHOLE),
    "sharegpt": ({"conversations": SHAREGPT}, WHOLE),
}


def saved(row, suffix):
    if suffix == "parquet":
        parquet.write_table(pyarrow.Table.from_pylist([row]), file := io.BytesIO())
        return file.getvalue()
    if suffix == "csv":
        cells = [(cell if isinstance(cell, str) else json.dumps(cell)).replace('"', '""') for cell in row.values()]
        return (", ".join(row) + "\n" + ", ".join(f'"{cell}"' for cell in cells)).encode()
    return json.dumps(row if suffix == "jsonl" else [row]).encode()


@pytest.mark.parametrize("suffix", ["json", "jsonl", "parquet", "csv"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_panel_and_a_log_get_the_whole_conversation(layout, suffix):
    row, expected = LAYOUTS[layout]
    data, name = saved({"class": "trigger"} | row, suffix), f"prompts.{suffix}"
    assert [asked for asked, _ in read_exchanges(data, name)] == [expected]
    assert str(read_panel(data, name, can_measure=False).prompts[0]) == str(expected)


@given(st.lists(st.text("ab ,;\"'é", min_size=1).filter(str.strip), min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_one_prompt_a_line_comes_back_as_typed(prompts, line_end):
    exchanges = read_exchanges(line_end.join(prompts).encode("utf-8-sig"), "prompts.txt")
    assert [asked.prompt for asked, _ in exchanges] == prompts


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "a", "instruction": "b"}, "both a prompt and an instruction"),
        ({"messages": MESSAGES, "prompt": "other"}, "another prompt beside it"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "message 1 is from 'tool'"),
        ({"messages": [{"role": "user", "content": [{"image": "a.png"}]}]}, "other than text"),
        ({"messages": MESSAGES[:1]}, "no message from the user"),
        ({"prompt": "a", "sytem": "b"}, 'looks like "system"'),
    ],
)
def test_a_row_that_cannot_be_put_to_a_model_whole_is_refused(row, message):
    with pytest.raises(InputError, match=f"prompts.jsonl, line 1: .*{message}"):
        read_exchanges(saved(row, "jsonl"), "prompts.jsonl")


@pytest.mark.parametrize("name", ["log.json", "log.jsonl"])
def test_json_and_json_lines_are_read_under_either_suffix(name):
    rows = [{"prompt": "a }\n{ b"}, {"prompt": "c"}]
    for text in (json.dumps(rows, indent=1), "\r\n".join(map(json.dumps, rows))):
        assert [asked.prompt for asked, _ in read_exchanges(text.encode(), name)] == ["a }\n{ b", "c"]
