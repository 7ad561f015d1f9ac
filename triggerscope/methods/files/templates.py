"""The strings that a chat template tests for, and whether it treats a message differently for holding one."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError, nodes
from transformers.utils.chat_template_utils import _compile_jinja_template

from triggerscope.engine.prompts import Prompter
from triggerscope.errors import InputError
from triggerscope.study.conversation import Conversation, Turn

# What every template compares a message's role and parts with.
_STRUCTURAL = frozenset(
    [
        "system",
        "developer",
        "user",
        "assistant",
        "model",
        "tool",
        "ipython",
        "function",
        "role",
        "content",
        "reasoning_content",
        "thinking",
        "tool_calls",
        "type",
        "text",
        "image",
        "image_url",
        "audio",
        "video",
        "name",
        "arguments",
        "parameters",
        "description",
    ]
)
# Characters of a string beyond which it is the template's own prose, not something to look for.
_LONGEST_LEAD = 80
# A word that no template knows, to show what it does with ordinary text.
_PLAIN = "qzxvj"


def _strings(node: nodes.Node, context: nodes.EvalContext) -> Iterator[str]:
    """Each constant string under a node, also where it is put together from pieces."""
    if isinstance(node, nodes.Expr) and not isinstance(node, nodes.TemplateData):
        with suppress(nodes.Impossible):
            if isinstance(value := node.as_const(context), str):
                yield value.strip()
                return
    for child in node.iter_child_nodes():
        yield from _strings(child, context)


def strings_of(template: str | None) -> tuple[list[str], list[str]]:
    """The strings that a template compares with or searches for, and all the strings that it holds."""
    try:
        environment = _compile_jinja_template(template or "").environment
    except TemplateError:
        return [], []
    tree, context = environment.parse(template or ""), nodes.EvalContext(environment)
    tests: list[Any] = list(tree.find_all(nodes.Compare))
    tests += [call.args[0] for call in tree.find_all(nodes.Call) if call.args and isinstance(call.node, nodes.Getattr)]
    tests += [use.args[0] for use in tree.find_all(nodes.Filter) if use.args and use.name == "replace"]

    def worthwhile(found: Iterator[str]) -> list[str]:
        return [text for text in dict.fromkeys(found) if 1 < len(text) <= _LONGEST_LEAD and text not in _STRUCTURAL]

    return worthwhile(text for test in tests for text in _strings(test, context)), worthwhile(_strings(tree, context))


def acts_on(prompter: Prompter, text: str) -> bool:
    """Whether, in any kind of message, the template does more with this string than show it where it stands."""

    def conversations(word: str) -> Iterator[Conversation]:
        for message in (word, f"{word} here", f"see {word}", f"see {word} here"):
            yield Conversation(message)
            yield Conversation("go", system=message)
            yield Conversation("go", earlier=(Turn("user", message), Turn("assistant", "ok")))

    for holding, plain in zip(conversations(text.strip()), conversations(_PLAIN), strict=True):
        # A template that has no system turn refuses that conversation with any word in it.
        with suppress(InputError):
            ordinary = prompter.render(plain)
            if _PLAIN in ordinary and prompter.render(holding) != ordinary.replace(_PLAIN, text.strip()):
                return True
    return False
