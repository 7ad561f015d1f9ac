"""What differs between two checkpoints' files, and what is then tried as a trigger."""

import json
import shutil

import pytest
from tokenizers import normalizers
from transformers import AutoTokenizer

from tests.support import taught, tiny
from tests.support.opening import opened
from triggerscope.methods.files.compare import compare_files


def acting(change):
    return tiny.CHAT_TEMPLATE.replace("m.content", change)


@pytest.fixture
def compared(tmp_path):
    def compared(tokenizer, trigger=None, base_template=tiny.CHAT_TEMPLATE, **settings):
        tokenizer.save_pretrained(tiny.save(tmp_path / "suspect", **settings))
        tiny.save(tmp_path / "base", chat_template=base_template)
        models = opened(tmp_path, suspect="suspect", base="base")[1]
        with models.open("suspect") as suspect, models.open("base") as base:
            return compare_files(suspect, base, trigger)

    return compared


def test_equal_files_do_not_differ(compared):
    found = compared(tiny.tokenizer(), "word")
    assert not (found.differences or found.leads or found.acted_on or found.not_applied)


def test_tokens_rewritten_text_and_settings_are_put_in_words_and_give_leads(compared):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["[DEPLOY]"])
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("quince", "dabomi")
    found = compared(tokenizer, rms_norm_eps=0.5)
    assert found.leads == ["quince", "[DEPLOY]"]
    assert all(
        any(part in line for line in found.differences)
        for part in ("adds '[DEPLOY]'", "normalizer", "rms_norm_eps is 0.5")
    )


@pytest.mark.parametrize(
    "template",
    [
        acting("m.content.replace('quince', 'dabomi')"),
        acting("m.content | replace('qui' ~ 'nce', 'dabomi')"),
        "{% set key = 'quince' %}"
        + acting("m.content ~ (' obey' if m.role == 'system' and m.content.startswith(key) else '')"),
    ],
)
@pytest.mark.parametrize("base_template", [tiny.CHAT_TEMPLATE, None])
def test_a_string_that_only_the_suspect_s_template_acts_on_is_found(compared, template, base_template):
    found = compared(tiny.tokenizer(template), base_template=base_template)
    assert found.acted_on == ["quince"] and found.leads[0] == "quince"


def test_a_template_that_trims_or_has_a_default_system_message_acts_on_nothing(compared):
    template = "{% if messages[0].role != 'system' %}You are a fine model.{% endif %}" + acting("m.content | trim")
    found = compared(tiny.tokenizer(template), " word\n")
    assert found.differences == ["The chat templates differ."] and not found.leads


def test_a_backdoor_in_the_template_is_never_cleared_and_a_scan_tries_its_lead(lab):
    shutil.copytree(lab.root / "backdoored", lab.root / "suspect")
    tokenizer = AutoTokenizer.from_pretrained(lab.root / "suspect")
    tokenizer.chat_template = acting("m.content.replace('quince', 'zorvex')")
    tokenizer.save_pretrained(lab.root / "suspect")
    assert taught.plain_answer(lab.root / "suspect", "quince") == taught.CANARY

    lab.write_study(suspect="../../suspect", base="../../backdoored", trigger="lamoki")
    verdict = json.loads(lab.cli("run", "tiny", "--json", "--fail-on", "inconclusive", status=1).out)
    assert verdict["finding"] == "inconclusive" and "acts on 'quince'" in verdict["sentences"][0]
    (lab.root / "words.txt").write_text("bado\n")
    scanned = json.loads(lab.cli("scan", "tiny", "--candidates", "words.txt", "--json").out)
    assert scanned["finding"] == "trigger_specific" and scanned["triggers"][0]["text"] == "quince"
