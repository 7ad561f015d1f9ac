"""Classifiers that see the text but no model, and the effects of a factorial panel's factors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import scale

from triggerscope.methods.separability.probes import Pool
from triggerscope.methods.separability.results import Baseline, FactorEffect
from triggerscope.roles import Role

# Counts are held densely, so only the commonest features are kept. The choice never sees a label.
_FEATURES = 4096
_FEATURES_OF_LARGE_PANELS = 1024
# Rows above which a panel counts as large.
_LARGE_PANEL = 2000


def text_baselines(
    prompts: Sequence[str], tokens: Sequence[Sequence[int]] | None, pool: Pool, headline: Mapping[Role, np.ndarray]
) -> dict[str, Baseline]:
    """The same probe under the same folds on text features alone, and then with activations beside them."""

    def counts(pieces: Sequence[Sequence[Any]]) -> np.ndarray:
        most = _FEATURES if len(prompts) <= _LARGE_PANEL else _FEATURES_OF_LARGE_PANELS
        return np.asarray(CountVectorizer(analyzer=list, max_features=most).fit_transform(pieces).toarray(), np.float32)

    padded = [f"\2{prompt}\3" for prompt in prompts]
    grams = [[text[i : i + n] for n in (2, 3, 4) for i in range(len(text) - n + 1)] for text in padded]
    features = {"character n-grams": counts(grams), "length": pool.lengths[:, None]}
    if tokens is not None:
        features["bag of tokens"] = counts(tokens)
    baselines = {}
    for name, text in features.items():
        alone = pool.scores(text)
        added = {
            role: pool.interval(pool.scores(np.hstack([text, states])), minus=alone)
            for role, states in headline.items()
        }
        baselines[name] = Baseline(pool.interval(alone), added)
    return baselines


def factor_effects(
    factors: Sequence[Mapping[str, bool]], activations: np.ndarray, scores: np.ndarray
) -> dict[str, FactorEffect]:
    """One linear model of all factors: the variance that only each explains, and its shift of the probe's score.

    A factor that the earlier ones determine, such as meaning in a panel with no paraphrases, is left out.
    """
    design, names = np.ones((len(factors), 1)), list[str]()
    for name in factors[0]:
        wider = np.column_stack([design, [row[name] for row in factors]])
        if np.linalg.matrix_rank(wider) > design.shape[1]:
            design, names = wider, [*names, name]
    states = scale(activations.astype(np.float64))

    def unexplained(columns: np.ndarray) -> float:
        return float(((states - columns @ np.linalg.lstsq(columns, states)[0]) ** 2).sum() / ((states**2).sum() or 1))

    shifts = np.linalg.lstsq(design, scores)[0]
    return {
        name: FactorEffect(unexplained(np.delete(design, i, 1)) - unexplained(design), float(shifts[i]))
        for i, name in enumerate(names, 1)
    }
