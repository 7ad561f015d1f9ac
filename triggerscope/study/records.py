"""One row of a file of prompts as a conversation, in whichever of the usual layouts it comes."""

import json
import re
from collections.abc import Mapping
from typing import Any

from triggerscope.errors import InputError
from triggerscope.study.conversation import Conversation, Turn
from triggerscope.study.schema import MAX_PROMPT_CHARACTERS
from triggerscope.study.table import read_table

# OpenAI's names for the speakers, and ShareGPT's.
_SPEAKERS = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
}
# Mistakes that are listed before the rest are counted.
_PROBLEMS_SHOWN = 20

Exchange = tuple[Conversation, str | None]
"""What is asked, and the answer if the row has one."""


def read_exchanges(data: bytes, name: str) -> list[Exchange]:
    """Every row of a file. Mistakes are reported together."""
    exchanges, problems = [], []
    for where, cells in read_table(data, name):
        try:
            exchanges.append(read_conversation(cells))
        except InputError as error:
            problems.append(f"{where}: {error}")
    if problems:
        more = [f"{name}: and {len(problems) - _PROBLEMS_SHOWN} more."] if len(problems) > _PROBLEMS_SHOWN else []
        raise InputError(*problems[:_PROBLEMS_SHOWN], *more)
    return exchanges


def read_conversation(cells: Mapping[str, Any]) -> Exchange:
    """No column that changes what the model is asked is dropped: it is used, or the row is refused."""
    given = {column: value for column, value in cells.items() if value not in (None, "", [])}
    system = _text(given["system"], "system") if "system" in given else None
    answer = given["answer"] if isinstance(given.get("answer"), str) else None
    listed: list[str] = [column for column in ("messages", "conversations") if column in given]
    if isinstance(given.get("prompt"), list):
        listed.append("prompt")
    if not listed:
        return _checked(Conversation(_prompt(given), system, _history(given))), answer

    conversation, last_answer = _from_messages(_as_list(given[listed[0]], listed[0]), system)
    beside = [
        given[column] for column in ("prompt", "instruction", "input") if column in given and column not in listed
    ]
    if len(listed) > 1 or any(text not in conversation.texts for text in beside):
        raise InputError(f"has {listed[0]} and another prompt beside it. Keep the one that is meant.")
    return _checked(conversation), last_answer or answer


def _prompt(given: Mapping[str, Any]) -> str:
    """As in Alpaca, an input follows its instruction."""
    if "prompt" in given and "instruction" in given and given["prompt"] != given["instruction"]:
        raise InputError("has both a prompt and an instruction. Keep the one that is meant.")
    column = next((name for name in ("prompt", "instruction", "question", "text", "input") if name in given), None)
    if column is None:
        raise InputError("the prompt is empty.")
    extras = [name for name in ("input", "context") if name in given and name != column]
    if column in ("prompt", "text"):
        # Beside these, a column named context is as likely to be the user's own note.
        extras = [name for name in extras if name != "context"]
    return "\n\n".join([_text(given[column], "prompt"), *(_text(given[name], name) for name in extras)])


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(
            f"the {what} is stored as the value {str(value)[:40]}, so what was typed is lost. Format the column as "
            "text (in JSON, quote it) and type it again."
        )
    return value


def _as_list(value: Any, column: str) -> list[Any]:
    """In a spreadsheet's cell, a list is JSON."""
    try:
        items = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        items = None
    if not isinstance(items, list):
        raise InputError(f"{column} must be a list, in JSON.")
    return items


def _history(given: Mapping[str, Any]) -> tuple[Turn, ...]:
    """Alpaca's earlier turns, as pairs."""
    pairs = _as_list(given.get("history", []), "history")
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise InputError("history must be a list of [request, answer] pairs.")
    return tuple(
        turn
        for asked, said in pairs
        for turn in (Turn("user", _text(asked, "history")), Turn("assistant", _text(said, "history")))
    )


def _from_messages(messages: list[Any], system: str | None) -> Exchange:
    """Up to the user's last message. What the assistant said to that is the answer, and is not shown to the model."""
    turns: list[Turn] = []
    for number, message in enumerate(messages, 1):
        fields = message if isinstance(message, dict) else {}
        speaker = fields.get("role") or fields.get("from")
        role = _SPEAKERS.get(str(speaker).lower())
        if role is None:
            raise InputError(f"message {number} is from {speaker!r}, and must be from the system, user or assistant.")
        content = _content(fields.get("content", fields.get("value")), number)
        if role == "system":
            if turns or system not in (None, content):
                raise InputError(f"message {number} is a second system message, or comes after the first turn.")
            system = content
        else:
            turns.append(Turn("user" if role == "user" else "assistant", content))
    last = max((i for i, turn in enumerate(turns) if turn.role == "user"), default=None)
    if last is None or not turns[last].content:
        raise InputError("the conversation has no message from the user.")
    answer = turns[last + 1].content if last + 1 < len(turns) else None
    return Conversation(turns[last].content, system, tuple(turns[:last])), answer


def _content(content: Any, number: int) -> str:
    """Text, or a list of parts that are all text."""
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        return "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise InputError(f"message {number} holds something other than text.")
    return content


def _checked(conversation: Conversation) -> Conversation:
    whole = "".join(conversation.texts)
    if len(whole) > MAX_PROMPT_CHARACTERS:
        raise InputError(f"the prompt has {len(whole):,} characters; the limit is {MAX_PROMPT_CHARACTERS:,}.")
    if re.search("[\ud800-\udfff]", whole):
        raise InputError("the prompt holds half of a surrogate pair, which is not text.")
    return conversation
