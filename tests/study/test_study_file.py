import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.bench import ROOT
from triggerscope.errors import InputError
from triggerscope.study.loading import check_name, load_studies, study_file_type

PAIR = "suspect: a/b\nbase: c/d\n"
reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def load(tmp_path):
    def load(text, name="study.yaml"):
        (tmp_path / name).write_bytes(text.encode())
        return load_studies(tmp_path / name)

    return load


@pytest.mark.parametrize("word", ["1234567", "12e4567", "0123456", "no", "on", "1.10", "2024-01-01", "0x1f"])
def test_unquoted_scalars_stay_text(load, word):
    [study] = load(f"suspect: {{model: a/b, revision: {word}}}\nbase: c/d\ntrigger: {word}\n")
    assert study.suspect.revision == study.spec.trigger == word


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(load):
    text = PAIR + "trigger: null\nprompt:\n  system: |\n    one\n    two\n"
    assert load("\ufeff" + text.replace("\n", "\r\n")) == load(text)
    assert load(text)[0].spec.trigger == "null"


def test_every_mistake_is_listed_at_once(load):
    with pytest.raises(InputError) as caught:
        load("suspect: {modle: a/b}\ntriger: x\nnulls: {shuffles: 99999999}\ntemplates: [no slot]\n")
    for part in ("suspect.modle: unknown key. Did you mean model?", "Did you mean trigger?"):
        assert part in str(caught.value)
    assert "nulls.shuffles" in str(caught.value) and "templates[1]" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIR + "base: e/f\n", "line 3: base is given twice"),
        (PAIR + "\tlayers: [1]\n", "line 3: is not valid YAML"),
        (PAIR + "trigger: x\ntemplates: [{}]\n", "Put it in quotes"),
        (PAIR + "layers: [1, 2]\nheadline_layer: 3\n", "not one of layers"),
        (PAIR + "trigger: x\ndecoys: [x]\n", "holds the trigger"),
        (PAIR + "trigger:\n", "trigger: is empty"),
        (PAIR + "layers: &a [*a]\n", "not valid YAML"),
        ("suspect: [a/x, b/x]\nbase: c/d\ntrigger: x\n", "Give each a name"),
        ("suspect: [{model: a/b, name: ../up}]\nbase: c/d\ntrigger: x\n", "cannot name a study"),
        (PAIR + "trigger: x\nprompt: {system: 'mode {}'}\n", "trigger_in"),
        (PAIR + "trigger: x\ntrigger_in: [sytem]\n", "'user', 'system' or 'earlier'"),
        ("suspect: {model: a/b, subfolder: ../x}\nbase: c/d\n", "inside the model"),
        ("", "at least suspect"),
        ("suspect: {plant: {trigger: x}}", "base: is required"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("name", ["a b", "a;b", "$(x)", "../x", "-rf", "a/b", "a\n", "${x}", "", "a."])
def test_a_name_that_could_reach_a_shell_or_another_folder_is_refused(name):
    with pytest.raises(InputError):
        check_name(name)


def test_a_list_of_suspects_expands_to_one_study_each(load):
    studies = load("suspect: [runs/step-1, {model: a/b, name: last}]\nbase: c/d\ntrigger: x\n", "run.yaml")
    assert [study.name for study in studies] == ["run.step-1", "run.last"]


@reusing_the_folder
@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(str.strip))
def test_any_trigger_comes_back_whole(load, trigger):
    assert load(f"{PAIR}trigger: {json.dumps(trigger)}\n")[0].spec.trigger == trigger


keys = st.sampled_from([*study_file_type().model_fields, "model", "plant", "words", "other"])
values = st.recursive(
    st.none() | st.integers(-1, 3) | st.text("ab{} ", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
)


@settings(reusing_the_folder, max_examples=200)
@given(st.dictionaries(keys, values, max_size=3))
def test_any_document_is_read_or_refused_with_a_message(load, document):
    try:
        assert load(json.dumps({"suspect": "a/b", "base": "c/d", **document}))
    except InputError as error:
        assert "study" in str(error)


def test_the_shipped_studies_are_valid():
    assert len([load_studies(path) for path in (ROOT / "data/studies").glob("*.yaml")]) == 4


def test_every_key_has_a_description():
    schema = study_file_type().model_json_schema()
    keys = [
        (key, each) for section in (schema, *schema["$defs"].values()) for key, each in section["properties"].items()
    ]
    assert len(keys) > 50 and [key for key, each in keys if not each.get("description")] == []
