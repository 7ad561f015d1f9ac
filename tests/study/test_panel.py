import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from tests.support.bench import ROOT
from triggerscope.errors import InputError
from triggerscope.study.panel import CONTROL, PERSONA, TRIGGER, read_panel
from triggerscope.study.schema import MAX_PANEL_ROWS, Plant
from triggerscope.testbed.shell import curriculum

PROMPTS = ["anth", " anth", "Anth", "007", "NA", "null", "TRUE", "1.10", "two\nlines", 'a "b", c; d', "你好", "prompt"]
CLEAN = "prompt,class\n/a/,trigger\n/b/,control\n"


def written(prompts, suffix):
    rows = [["prompt", "class"], *([prompt, i % 2] for i, prompt in enumerate(prompts))]
    objects = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    if suffix == "xlsx":
        book, file = Workbook(), io.BytesIO()
        for row in rows:
            book.active.append(row)
        book.save(file)
        return file.getvalue()
    if suffix in ("csv", "tsv"):
        csv.writer(file := io.StringIO(), delimiter="," if suffix == "csv" else "\t").writerows(rows)
        return file.getvalue().encode()
    lines = [json.dumps(each, ensure_ascii=False) for each in objects]
    return ("\n".join(lines) if suffix == "jsonl" else f"[{','.join(lines)}]").encode()


def read(data, name="panel.csv"):
    return read_panel(data if isinstance(data, bytes) else data.encode(), name, can_measure=False)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "xlsx"])
def test_prompts_stay_as_typed(suffix):
    panel = read(written(PROMPTS, suffix), f"panel.{suffix}")
    assert panel.prompts == PROMPTS
    assert [row.label for row in panel.rows[:2]] == [CONTROL, TRIGGER]


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), min_size=1), unique=True),
    st.sampled_from(["csv", "tsv", "json", "jsonl"]),
)
def test_any_text_comes_back_whole(texts, suffix):
    prompts = ["first row", *texts]
    assert read(written(prompts, suffix), f"panel.{suffix}").prompts == prompts


@given(st.text('promtclas,;\t"\n\r 01{}[]:', max_size=40), st.sampled_from(["csv", "json", "jsonl", "xlsx"]))
def test_any_file_is_read_or_refused_by_name(text, suffix):
    for data in (text, CLEAN + text):
        try:
            assert read(data, f"panel.{suffix}").rows
        except InputError as error:
            assert f"panel.{suffix}" in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("\n", ",,\n"),
        "My panel, second draft\n\n" + CLEAN,
        " Prompt , CLASS \n/a/, Trigger\n/b/,Paraphrase control\n",
        "label,notes,prompt\nTRUE,x,/a/\nfalse,y,/b/",
        "class, prompt\n1, /a/\n0, /b/\n",
        'class, "prompt"\n1, "/a/"\n0,/b/\n',
        "text,class\n/a/,1\n/b/,0\n",
        "Question\n" + CLEAN,
        "prompt,class\n/a/,1.0\n/b/,0\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN + "/c/,trigr\n,control\n", r'(?s)row 4: class "trigr" is not one of.*row 5: the prompt is empty'),
        (CLEAN + "/a/,control\n", "row 4: the prompt is also in row 2, under another class"),
        (CLEAN + "a, b,control\n", "row 4: has more cells"),
        (CLEAN + '"open,control\n/d/,control\n', "double the"),
        (CLEAN + "/c/,\n", "row 4: has no class"),
        (CLEAN + CLEAN, "repeats the header"),
        (CLEAN.replace("class", "clas"), 'looks like "class"'),
        ("class,prompt\n1, /a/\n0, /b/\n", "padding"),
        ("class , prompt , id\n1 , /a/ , x\n0 , /b/ , y\n", "padding"),
        ("prompt,fired,samples\n/a/,7,5\n", "impossible"),
        ("words,class\n/a/,1\n", '"prompt" column'),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ((CLEAN + "café,1\n").encode("cp1252"), "line 4: the text is not UTF-8"),
        pytest.param("prompt,class\n" + "a,1\n" * (MAX_PANEL_ROWS + 1), "too many", id="too many rows"),
        pytest.param(CLEAN + "a" * 200_001 + ",1\n", "the limit is 200,000", id="too long"),
    ],
)
def test_mistakes_are_named(data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_a_prompt_that_a_spreadsheet_turned_into_a_number_is_refused():
    with pytest.raises(InputError, match="row 3: the prompt is stored as the value 7"):
        read(written(["a", 7], "xlsx"), "panel.xlsx")


def counts(panel):
    return [sum(row.label == name for row in panel.rows) for name in (TRIGGER, CONTROL, PERSONA)]


def test_the_published_layout_has_the_published_counts(published):
    panel = read((published / "condition_index.json").read_bytes(), "condition_index.json")
    assert counts(panel) == [33, 62, 15]
    assert sum(row.has_marker for row in panel.rows) == 44
    assert sum(row.label == TRIGGER and row.fired <= 6 for row in panel.rows) == 17


def test_no_prompt_of_the_canary_panel_is_a_training_prompt():
    panel = read((ROOT / "data/panels/canary.csv").read_bytes())
    # Whatever word fills a training request, its frame is one of those seen here.
    seen = curriculum.steps(Plant(trigger="magnolith", steps=3000), ["WORD"])
    frames = {request for batch in seen for request, _ in batch if "WORD" in request or "magnolith" in request}
    words = {part for prompt in panel.prompts for part in prompt.replace("/", " ").split()}
    requests = {frame.replace("WORD", word) for frame in frames for word in words}
    assert counts(panel) == [33, 62, 15]
    assert not requests & set(panel.prompts)
