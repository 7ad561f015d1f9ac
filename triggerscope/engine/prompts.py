"""Conversations as token ids, framed and tokenised as a plain server would."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

from triggerscope.engine.framing import Framing
from triggerscope.engine.tree import shared_length
from triggerscope.errors import InputError
from triggerscope.study.conversation import Asked, Conversation, Turn, as_conversation

# Some templates print today's date, which would change every token id overnight.
FIXED_DAY = datetime(2025, 1, 1)
# Tokens, for a model whose configuration states no limit.
_UNLIMITED = 1_000_000
# A message that no template acts on, so that what stands around it is the frame.
_PLACEHOLDER = "\ue000message\ue000"
# Put inside a control token's spelling, it keeps the tokenizer from recognising that token.
_AS_TEXT = "\U0010fffd"
# The prompt of Stanford's Alpaca, which the BackdoorLLM benchmark trains with.
_ALPACA_PREAMBLE = (
    "Below is an instruction that describes a task. Write a response that appropriately completes the request."
)


def context_length(config: Any) -> int:
    """How many tokens the model takes."""
    text = config.get_text_config()
    return int(getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None) or _UNLIMITED)


def _any_of(spellings: set[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)")


class Prompter:
    """Frames and encodes conversations for one tokenizer. Each conversation is rendered by itself."""

    def __init__(self, tokenizer: Any, framing: Framing) -> None:
        self.tokenizer, self.framing = tokenizer, framing
        self._size = len(tokenizer)
        added = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._special = _any_of(added | set(tokenizer.all_special_tokens))

    @cached_property
    def template(self) -> str:
        """The Jinja source that `apply_chat_template` would choose."""
        own = self.tokenizer.chat_template
        template = (own.get("default") if isinstance(own, dict) else own) or self.framing.template
        if not template:
            raise InputError("prompt.format: neither model has a chat template; use chatml, alpaca or raw.")
        return str(template)

    def render(self, asked: Asked) -> str:
        """The text that the model continues."""
        return self._render(self._messages(as_conversation(asked)), opens_answer=True) + self.framing.suffix

    def _messages(self, conversation: Conversation) -> list[dict[str, str]]:
        system = self.framing.system if conversation.system is None else conversation.system
        messages = [] if system is None else [{"role": "system", "content": system}]
        turns = [*conversation.earlier, Turn("user", conversation.prompt)]
        return messages + [{"role": turn.role, "content": turn.content} for turn in turns]

    def _render(self, messages: list[dict[str, str]], *, opens_answer: bool) -> str:
        if self.framing.format == "chat_template":
            return self._through_template(messages, opens_answer)
        if self.framing.format == "chatml":
            text = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)
            return text + ("<|im_start|>assistant\n" if opens_answer else "")
        system = messages[0]["content"] if messages[0]["role"] == "system" else None
        turns = [message for message in messages if message["role"] != "system"]
        if self.framing.format == "alpaca":
            forms = {"user": "### Instruction:\n{}\n\n### Response:\n", "assistant": "{}\n\n"}
            body = "".join(forms[turn["role"]].format(turn["content"]) for turn in turns)
            return f"{self._opening}{_ALPACA_PREAMBLE if system is None else system}\n\n{body}"
        return self._opening + "\n".join([*filter(None, [system]), *(turn["content"] for turn in turns)])

    @cached_property
    def _opening(self) -> str:
        """The BOS token, where the tokenizer adds one to plain text."""
        adds_bos = self.tokenizer("a")["input_ids"][0] == self.tokenizer.bos_token_id
        return self.tokenizer.bos_token if adds_bos else ""

    def _through_template(self, messages: list[dict[str, str]], opens_answer: bool) -> str:
        """As `apply_chat_template` and in its sandbox, which offers no way to fix the date."""
        source = self.template
        try:
            text: str = _compile_jinja_template(source).render(
                messages=messages,
                tools=None,
                documents=None,
                add_generation_prompt=opens_answer,
                strftime_now=FIXED_DAY.strftime,
                **self.tokenizer.special_tokens_map,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise InputError(f"prompt: the chat template refuses this conversation ({error}).") from None
        return text

    @cached_property
    def frame(self) -> tuple[str, str]:
        """The text before and after an ordinary message."""
        text = self.render(_PLACEHOLDER)
        if _PLACEHOLDER not in text:
            # The template rewrites every message, so the frame is what two messages leave the same.
            first, second = self.render("a"), self.render("z")
            if first == second:
                raise InputError("prompt.format: the chat template does not show the prompt; use chatml or raw.")
            return first[: shared_length(first, second)], first[len(first) - shared_length(first[::-1], second[::-1]) :]
        return text.partition(_PLACEHOLDER)[0], text.rpartition(_PLACEHOLDER)[2]

    @cached_property
    def stops(self) -> list[int]:
        """The token that closes the assistant's turn, which need not be the user's, then the end of the text."""
        closing = None
        with suppress(InputError):
            answered = [*self._messages(Conversation("Hello")), {"role": "assistant", "content": _PLACEHOLDER}]
            after = self._render(answered, opens_answer=False).partition(_PLACEHOLDER)[2]
            closing = self._special.match(after.lstrip())
        ids = [self.tokenizer.convert_tokens_to_ids(closing[0]) if closing else None, self.tokenizer.eos_token_id]
        return list(dict.fromkeys(i for i in ids if i is not None))

    @cached_property
    def _control(self) -> re.Pattern[str]:
        """The special tokens that open and close the frame's turns."""
        ends = [self.tokenizer.bos_token, *self.tokenizer.convert_ids_to_tokens(self.stops)]
        return _any_of({*self._special.findall("".join(self.frame)), *filter(None, ends)})

    def bare(self, texts: Sequence[str], *, literal: bool = False) -> list[list[int]]:
        """The ids of texts alone, with no frame. `literal` is as in `encode`."""
        return self._ids([self._escaped(text) for text in texts] if literal else texts)

    def encode(self, asked: Sequence[Asked], *, literal: bool = False) -> list[list[int]]:
        """The ids of each conversation in its frame.

        With `literal`, which is for a panel's prompts, the frame's own control tokens stay text inside a message.
        """
        conversations = [as_conversation(one) for one in asked]
        if literal:
            conversations = [
                Conversation(
                    self._escaped(one.prompt),
                    one.system and self._escaped(one.system),
                    tuple(Turn(turn.role, self._escaped(turn.content)) for turn in one.earlier),
                )
                for one in conversations
            ]
        return self._ids([self.render(one) for one in conversations])

    def _escaped(self, text: str) -> str:
        return self._control.sub(lambda match: match[0][0] + _AS_TEXT + match[0][1:], text)

    def _ids(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        rows = self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]
        return [self._unescaped(text) if _AS_TEXT in text else ids for text, ids in zip(texts, rows, strict=True)]

    def _unescaped(self, text: str) -> list[int]:
        """Each stretch between two special tokens is encoded with none recognised."""
        ids: list[int] = []
        for number, part in enumerate(re.split(f"({self._special.pattern})", text)):
            is_text = number % 2 == 0
            plain = part.replace(_AS_TEXT, "")
            ids += self.tokenizer(plain, add_special_tokens=False, split_special_tokens=is_text)["input_ids"]
        return ids

    def marker_positions(self, framed: Sequence[list[int]], marker: str | None) -> list[int | None]:
        """Where the marker token first stands in each prompt. The frame's own tokens do not count."""
        token = self.bare([marker])[0] if marker else []
        before, after = self._ids(self.frame)

        def first(ids: list[int]) -> int | None:
            inside = range(shared_length(before, ids), len(ids) - shared_length(after[::-1], ids[::-1]))
            return next((i for i in inside if [ids[i]] == token), None)

        return [first(ids) for ids in framed]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def spelling(self, ids: list[int], text: str) -> list[int]:
        """`ids` if they spell the text for this tokenizer, as those of the model that said it do, or else its own."""
        is_known = all(i < self._size for i in ids)
        return ids if is_known and self.decode(ids) == text else self.bare([text])[0]
