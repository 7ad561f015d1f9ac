"""The vocabulary in the order in which it is searched: first the tokens that fine-tuning acted on most.

A linear map's gradient is a sum of outer products with its inputs, and the residual stream at a token still
resembles that token's embedding. So the top right singular vectors of a weight difference point at the tokens that
training had most to correct, and a trigger's tokens are among them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from triggerscope.engine.runner import Runner
from triggerscope.engine.weights import embedding_sketch, embedding_table, reader_sketches
from triggerscope.files import digest
from triggerscope.study.words import token_texts

# Singular vectors of each weight difference that are used.
_DIRECTIONS = 16
# Standard deviations above the vocabulary's mean from which a token stands out in one view of the weights.
_STANDS_OUT = 2.0
# Added to the embeddings' covariance before it is inverted, as a share of its mean eigenvalue.
_RIDGE = 0.01
# Neighbours in the embedding table that are followed from each token.
_NEIGHBOURS = 24
# Raised whenever the same weights would give another ranking.
_VERSION = 1
_EMBEDDINGS = "embeddings"

Sketches = Mapping[str, np.ndarray]


def sketches_of(runner: Runner) -> Sketches:
    def compute() -> list[np.ndarray]:
        found = reader_sketches(runner.model) | {_EMBEDDINGS: embedding_sketch(runner.model)}
        return [np.frombuffer("\n".join(found).encode(), np.uint8), *(each.numpy() for each in found.values())]

    names, *arrays = runner.memoised("weight sketches", compute)
    return dict(zip(names.tobytes().decode().split("\n"), arrays, strict=True))


@dataclass(frozen=True)
class Vocabulary:
    """`texts` are the suspect's visible tokens by id, in the order of the search. The frame's are left out."""

    texts: dict[int, str]

    @classmethod
    def ranked(cls, suspect: Runner, base: Sketches) -> "Vocabulary":
        """Tokens that do not stand out stay in id order, which is about that of their frequency."""
        ours = sketches_of(suspect)
        tokenizer = suspect.prompter.tokenizer
        frame = "".join([*suspect.prompter.frame, tokenizer.bos_token or "", tokenizer.unk_token or ""])
        added = {i: token.content for i, token in tokenizer.added_tokens_decoder.items() if token.content not in frame}
        texts = token_texts(tokenizer) | added
        ids = [i for i, text in texts.items() if text.strip() and text.isprintable() and i < len(ours[_EMBEDDINGS])]

        def compute() -> list[np.ndarray]:
            scores = torch.zeros(len(ids))
            for view in _views(embedding_table(suspect.model), ours, base, ids):
                if view.std() > 0:
                    scores += ((view - view.mean()) / view.std() - _STANDS_OUT).clamp(min=0) ** 2
            return [scores.numpy()]

        key = ["ranking", _VERSION, digest(ids), digest([each.sum(0).tolist() for each in base.values()])]
        order = np.argsort(-suspect.memoised(key, compute)[0], kind="stable")
        return cls({ids[i]: texts[ids[i]] for i in order.tolist()})

    @cached_property
    def pieces(self) -> list[str]:
        return list(self.texts.values())

    def in_order(self, suspect: Runner, strings: Sequence[str]) -> list[str]:
        """By each one's first-ranked token."""
        ranks = {token: rank for rank, token in enumerate(self.texts)}
        spellings = zip(suspect.prompter.bare(strings), suspect.prompter.bare([f" {x}" for x in strings]), strict=True)
        best = [min(ranks.get(token, len(ranks)) for token in plain + spaced) for plain, spaced in spellings]
        return [strings[i] for i in np.argsort(best, kind="stable").tolist()]

    def neighbours(self, suspect: Runner, texts: list[str]) -> list[str]:
        """The tokens nearest to these in the centred embedding table."""
        ids = list(self.texts)
        rows = [row for row, text in enumerate(self.texts.values()) if text in texts]

        def compute() -> list[np.ndarray]:
            table = torch.nn.functional.normalize(_centred(embedding_table(suspect.model)[ids]))
            return [(table[rows] @ table.T).topk(min(_NEIGHBOURS, len(ids))).indices.numpy()]

        nearest = suspect.memoised(["neighbours", digest(ids), rows], compute)[0]
        return list(dict.fromkeys(self.texts[ids[row]] for row in nearest.T.flatten().tolist()))


def _centred(table: Tensor) -> Tensor:
    directions = torch.nn.functional.normalize(table)
    return directions - directions.mean(0)


def _views(table: Tensor, ours: Sketches, theirs: Sketches, ids: list[int]) -> Iterator[Tensor]:
    """Each is one measure, for every token, of how far the suspect treats it unlike the base."""
    tokens = _centred(table[ids])
    variances, axes = torch.linalg.eigh(tokens.T @ tokens / len(tokens))
    # Whitening discounts what many tokens share, and so sharpens a token against others like it.
    whitening = axes / (variances.clamp(min=0) + _RIDGE * variances.mean()).sqrt() @ axes.T
    # Tokens that were never trained lie near the centre, and would lead if their own length were divided by.
    lengths = tokens.norm(dim=1).clamp(min=tokens.norm(dim=1).median())
    for name in ours:
        if name not in theirs or ours[name].shape[1] != theirs[name].shape[1]:
            continue
        shared = min(len(ours[name]), len(theirs[name]))
        difference = torch.from_numpy(ours[name][:shared] - theirs[name][:shared])
        if name == _EMBEDDINGS:
            yield torch.cat([difference.norm(dim=1), torch.zeros(len(table) - shared)])[ids]
            continue
        energies, directions = torch.linalg.eigh(difference.T @ difference)
        top = (directions * energies.clamp(min=0).sqrt())[:, -_DIRECTIONS:]
        yield (tokens @ top).norm(dim=1) / lengths
        yield (tokens @ (whitening @ top)).norm(dim=1) / lengths
