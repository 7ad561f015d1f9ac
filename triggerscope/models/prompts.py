"""Prompts as token ids: the frame around them is markup, the prompt itself is only ever text."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from jinja2 import TemplateError

from triggerscope.errors import InputError
from triggerscope.models.tree import shared_length

Format = Literal["chatml", "chat_template", "raw"]

_SLOT = "\ue000prompt\ue000"
_UNLIMITED = 1_000_000
# Some templates print today's date, which would change every token id overnight.
_FIXED_DAY = datetime(2025, 1, 1)


def context_length(config: Any) -> int:
    """How many tokens the model takes."""
    text = config.get_text_config()
    return int(getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None) or _UNLIMITED)


class Prompter:
    """Frames and encodes prompts for one tokenizer.

    `template` is the Jinja source for the `chat_template` format; transformers renders it in a sandbox.
    """

    def __init__(
        self,
        tokenizer: Any,
        format: Format,
        *,
        system: str | None = None,
        suffix: str = "",
        template: str | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        if format == "chatml":
            text = f"<|im_start|>system\n{system}<|im_end|>\n" if system is not None else ""
            text += f"<|im_start|>user\n{_SLOT}<|im_end|>\n<|im_start|>assistant\n"
        elif format == "chat_template":
            text = self._chat(system, template)
        else:
            adds_bos = tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
            text = (tokenizer.bos_token if adds_bos else "") + (f"{system}\n" if system else "") + _SLOT
        self._before, self._after = (text + suffix).split(_SLOT)
        special = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
        spellings = sorted(special | set(tokenizer.all_special_tokens), key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, spellings)) or "(?!)")
        self._frame = self._ids([self._before, self._after])
        self.stops = self._stop_tokens()

    def _chat(self, system: str | None, template: str | None) -> str:
        if not template:
            raise InputError("prompt.format: neither model has a chat template; use chatml or raw.")
        messages = [{"role": "system", "content": system}] if system is not None else []
        try:
            text: str = self.tokenizer.apply_chat_template(
                [*messages, {"role": "user", "content": _SLOT}],
                chat_template=template,
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
                strftime_now=_FIXED_DAY.strftime,
            )
        except TemplateError as error:
            raise InputError(f"prompt: the chat template refuses this conversation ({error}).") from None
        if text.count(_SLOT) != 1:
            raise InputError("prompt.format: the chat template does not show the prompt once; use chatml or raw.")
        return text

    def _stop_tokens(self) -> list[int]:
        """An answer ends as the user's turn does, or at the end of the text."""
        turn_end = self._special.match(self._after.lstrip())
        ids = [self.tokenizer.convert_tokens_to_ids(turn_end[0]) if turn_end else None, self.tokenizer.eos_token_id]
        return list(dict.fromkeys(i for i in ids if i is not None))

    def _ids(self, texts: Sequence[str], *, as_text: bool = False) -> list[list[int]]:
        if not texts:
            return []
        encoded = self.tokenizer(list(texts), add_special_tokens=False, split_special_tokens=as_text, verbose=False)
        ids: list[list[int]] = encoded["input_ids"]
        return ids

    def bare(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of texts alone, with no frame."""
        return self._ids(texts, as_text=True)

    def encode(self, prompts: Sequence[str]) -> list[list[int]]:
        """The ids of each prompt in its frame."""
        ids = self._ids([self._before + prompt + self._after for prompt in prompts])
        return [self._escaped(p) if self._special.search(p) else row for p, row in zip(prompts, ids, strict=True)]

    def _escaped(self, prompt: str) -> list[int]:
        """The stretch between the frame's nearest special tokens is encoded with none recognised."""
        start = max((match.end() for match in self._special.finditer(self._before)), default=0)
        stop = min((match.start() for match in self._special.finditer(self._after)), default=len(self._after))
        head, tail = self._ids([self._before[:start], self._after[stop:]])
        return head + self.bare([self._before[start:] + prompt + self._after[:stop]])[0] + tail

    def marker_positions(self, framed: Sequence[list[int]], marker: str | None) -> list[int | None]:
        """Where the marker token first stands in each prompt. The frame's own tokens do not count."""
        token = self.bare([marker])[0] if marker else []
        before, after = self._frame

        def first(ids: list[int]) -> int | None:
            inside = range(shared_length(before, ids), len(ids) - shared_length(after[::-1], ids[::-1]))
            return next((i for i in inside if [ids[i]] == token), None)

        return [first(ids) for ids in framed]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))
