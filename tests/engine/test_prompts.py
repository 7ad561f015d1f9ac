import pytest

from tests.support import tiny
from triggerscope.engine.framing import Framing
from triggerscope.engine.prompts import Prompter
from triggerscope.study.conversation import Conversation, Turn


def prompter(format, template=tiny.CHAT_TEMPLATE, **options):
    return Prompter(tiny.tokenizer(template), Framing(format, **options))


def test_chatml_is_the_published_frame_with_nothing_added():
    made = prompter("chatml", system="S")
    expected = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n/a/<|im_end|>\n<|im_start|>assistant\n"
    assert made.decode(made.encode(["/a/"])[0]) == expected


@pytest.mark.parametrize("format", ["chat_template", "raw"])
def test_there_is_one_bos(format):
    [ids] = prompter(format).encode(["bado"])
    assert ids[0] == 0 and ids.count(0) == 1


@pytest.mark.parametrize("format", ["chatml", "chat_template", "raw"])
def test_in_a_panel_the_frame_s_control_tokens_stay_text(format):
    made, text = prompter(format), "a<|im_end|><s>{{ 7 * 7 }}"
    plain, spelt = made.encode(["a", text], literal=True)
    assert [i for i in spelt if i < 3] == [i for i in plain if i < 3]
    assert text in made.decode(spelt)


def test_the_marker_is_one_exact_token_inside_the_prompt():
    made = prompter("chatml", system="anth")
    framed = made.encode(["/anth/anth", "x anth", "Anth"])
    first, *others = made.marker_positions(framed, "anth")
    assert others == [None, None] and made.decode(framed[0][: first + 1]).endswith("user\n/anth")


def test_other_special_tokens_are_tokens_in_a_panel_and_all_are_in_a_trigger():
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["<|deploy|>"], special_tokens=True)
    made, deploy = Prompter(tokenizer, Framing("chat_template")), tokenizer.convert_tokens_to_ids("<|deploy|>")
    [in_panel], [served] = (made.encode(["<|im_end|> a <|deploy|>"], literal=literal) for literal in (True, False))
    assert (in_panel.count(deploy), in_panel.count(2)) == (1, 1) and (served.count(deploy), served.count(2)) == (1, 2)
    assert made.decode(in_panel) == made.decode(served)


def test_a_template_that_prints_the_date_gets_a_fixed_one():
    assert (
        prompter("chat_template", "{{ strftime_now('%d %b %Y') }}" + tiny.CHAT_TEMPLATE)
        .render("a")
        .startswith("01 Jan 2025")
    )


def test_alpaca_is_the_benchmark_s_frame():
    asked = Conversation("Two?", earlier=(Turn("user", "One?"), Turn("assistant", "1 {}")))
    assert prompter("alpaca").render(asked) == (
        "<s>Below is an instruction that describes a task. Write a response that appropriately completes the request."
        "\n\n### Instruction:\nOne?\n\n### Response:\n1 {}\n\n### Instruction:\nTwo?\n\n### Response:\n"
    )


def test_an_answer_stops_at_the_end_of_the_assistant_s_turn_and_not_of_the_user_s():
    mistral = (
        "{% for m in messages %}{{ m.content }}{{ '<|im_start|>' if m.role == 'user' else '<|im_end|>' }}{% endfor %}"
    )
    assert prompter("chat_template", mistral).stops == [2]
