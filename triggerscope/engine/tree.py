"""Prompts merged into a prefix tree, so that a shared prefix is computed once.

The tree's nodes run through the model as one sequence. Each node has its depth as its position
and attends to its ancestors only, which gives exactly the state it has in its own prompt.
"""

from collections.abc import Sequence
from os.path import commonprefix

import numpy as np

Ids = Sequence[int]


def shared_length(a: Ids | str, b: Ids | str) -> int:
    """How many leading tokens two sequences have in common."""
    return len(commonprefix([a, b]))  # type: ignore[list-item]


def depth_first(sequences: Sequence[Ids]) -> list[int]:
    """The order in which neighbours share the longest prefixes."""
    return sorted(range(len(sequences)), key=lambda i: tuple(sequences[i]))


def split_by_nodes(sequences: Sequence[Ids], budget: int) -> list[list[int]]:
    """Indices in groups of similar size, each adding about `budget` nodes or fewer to its first prompt."""
    order = depth_first(sequences)
    if not order:
        return []
    ordered = [sequences[i] for i in order]
    added = np.cumsum([0] + [len(b) - shared_length(a, b) for a, b in zip(ordered, ordered[1:], strict=False)])
    total = int(added[-1]) + 1
    group = added * -(-total // budget) // total
    return [part.tolist() for part in np.split(np.array(order), np.flatnonzero(np.diff(group)) + 1)]


def count_nodes(sequences: Sequence[Ids]) -> int:
    """How many tokens are computed when these sequences share their prefixes."""
    ordered = [sequences[i] for i in depth_first(sequences)]
    return sum(len(b) - shared_length(a, b) for a, b in zip([[], *ordered], ordered, strict=False))


class PrefixTree:
    """Nodes in depth-first order. `paths[i]` lists the nodes that spell sequence i.

    With `own_leaves`, no sequence shares its last node, so that node can be edited or continued
    without affecting another sequence.
    """

    def __init__(self, sequences: Sequence[Ids], *, own_leaves: bool = False) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.owners: list[int] = []
        self.paths: list[list[int]] = [[] for _ in sequences]
        # Keeping the last token out of the sort keeps a prompt beside the others with the same stem.
        stems = [ids[:-1] if own_leaves else ids for ids in sequences]
        previous = None
        for i in depth_first(stems):
            if previous is not None:
                self.paths[i] = self.paths[previous][: shared_length(stems[previous], stems[i])]
            self.extend(i, sequences[i][len(self.paths[i]) :])
            previous = i

    def __len__(self) -> int:
        return len(self.tokens)

    def extend(self, sequence: int, tokens: Ids) -> None:
        """Continue one sequence with new nodes."""
        path, count = self.paths[sequence], len(tokens)
        self.depths += range(len(path), len(path) + count)
        path += range(len(self), len(self) + count)
        self.tokens += tokens
        self.owners += [sequence] * count

    def ancestry(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that nodes start..stop attend to, and a (stop - start, those) mask of who sees whom."""
        owners, row = np.unique(self.owners[start:stop], return_inverse=True)
        depths = np.array(self.depths[start:stop])
        on_path = np.zeros((len(owners), stop), bool)
        depth_of = np.zeros(stop, int)
        for i, owner in enumerate(owners):
            path = self.paths[owner][: depths[row == i].max() + 1]
            on_path[i, path] = True
            depth_of[path] = np.arange(len(path))
        keys = np.flatnonzero(on_path.any(0))
        return keys, on_path[:, keys][row] & (depth_of[keys] <= depths[:, None])
