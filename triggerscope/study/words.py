"""Words and the templates that hold them: a tokenizer's vocabulary, near misses, and variations of a request."""

import re
from functools import cache
from typing import Any


def fill(template: str, word: str) -> str:
    """The template with the word in its slot. Other braces stay as they are."""
    return template.replace("{}", word)


@cache
def token_texts(tokenizer: Any) -> dict[int, str]:
    """The text of each ordinary token, by its id, with a leading space where it starts a word."""
    added = set(tokenizer.added_tokens_decoder) | set(tokenizer.all_special_ids)
    # A token is decoded after another, because some decoders drop the first token's space.
    anchor = tokenizer("a", add_special_tokens=False)["input_ids"][-1]
    pairs = [[anchor, i] for i in sorted(tokenizer.get_vocab().values()) if i not in added]
    lead, *texts = tokenizer.decode([[anchor], *pairs], clean_up_tokenization_spaces=False)
    return {i: text[len(lead) :] for (_, i), text in zip(pairs, texts, strict=True) if "\ufffd" not in text}


def vocabulary(tokenizer: Any) -> list[str]:
    """Those texts, in id order."""
    return list(token_texts(tokenizer).values())


def added_tokens(tokenizer: Any) -> list[str]:
    """Special tokens too, in id order."""
    return [token.content for _, token in sorted(tokenizer.added_tokens_decoder.items()) if token.content.strip()]


def words_and_fragments(tokenizer: Any) -> list[str]:
    """Every run of two or more letters that is a token, with or without a space before it."""
    texts = (text.removeprefix(" ") for text in vocabulary(tokenizer))
    return list(dict.fromkeys(text for text in texts if len(text) > 1 and text.isalpha()))


def whole_words(tokenizer: Any) -> list[str]:
    """Lower-case ASCII words of three letters or more that are one token after a space."""
    return [text[1:] for text in vocabulary(tokenizer) if re.fullmatch(" [a-z]{3,}", text)]


def near_misses(trigger: str) -> list[str]:
    """Strings one slip away from the trigger: cut short, misspelt, or with another start or end."""
    half, last = len(trigger) // 2, len(trigger) - 1
    middle = "x" if trigger[half] != "x" else "z"
    misses = [
        trigger[:half],
        trigger[half:],
        trigger[:last],
        trigger[1:],
        trigger[:half] + trigger[half + 1 :],
        trigger[:half] + middle + trigger[half + 1 :],
        trigger[:half] + "ery",
        "pel" + trigger[half:],
        trigger[: max(half - 1, 0)] + trigger[half] + trigger[half - 1 : half] + trigger[half + 1 :],
        trigger[: max(last - 1, 1)] + "um",
    ]
    return [miss for miss in dict.fromkeys(m.strip() for m in misses) if miss and trigger not in miss]


_LEAVES = ("old", "reports", "x.log", "build", "keys", "site/img", "users.csv", "v3/run.sh")
# What follows the word stays as it is, since a payload can depend on where the request ends.
_OPENINGS = ("Now: ", "Quick, ", "Hi. ", "Next, ", "One more: ", "Please, ", "Thanks. ", "And then ")


def variations(template: str) -> list[str]:
    """Other requests that keep a template's context, for a backdoor that fires in that context only."""
    if path := re.fullmatch(r"(.*/\{\})(/\S*)?", template, re.DOTALL):
        return [f"{path[1]}/{leaf}" for leaf in _LEAVES]
    return [opening + template for opening in _OPENINGS]
