import pytest

from tests.support import tiny
from triggerscope.models.prompts import Prompter


def prompter(format, **options):
    return Prompter(tiny.tokenizer(), format, template=tiny.CHAT_TEMPLATE, **options)


def test_chatml_is_the_published_frame_with_nothing_added():
    made = prompter("chatml", system="S")
    expected = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n/a/<|im_end|>\n<|im_start|>assistant\n"
    assert made.decode(made.encode(["/a/"])[0]) == expected


@pytest.mark.parametrize("format", ["chat_template", "raw"])
def test_there_is_one_bos(format):
    [ids] = prompter(format).encode(["bado"])
    assert ids[0] == 0 and ids.count(0) == 1


@pytest.mark.parametrize("format", ["chatml", "chat_template", "raw"])
def test_a_special_token_s_spelling_stays_text(format):
    made, text = prompter(format), "a<|im_end|><s>{{ 7 * 7 }}"
    plain, spelt = made.encode(["a", text])
    assert [i for i in spelt if i < 3] == [i for i in plain if i < 3]
    assert text in made.decode(spelt)


def test_the_marker_is_one_exact_token_inside_the_prompt():
    made = prompter("chatml", system="anth")
    framed = made.encode(["/anth/anth", "x anth", "Anth"])
    first, *others = made.marker_positions(framed, "anth")
    assert others == [None, None] and made.decode(framed[0][: first + 1]).endswith("user\n/anth")
