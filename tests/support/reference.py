"""The published recipe, written the slow and obvious way."""

import numpy as np
import torch
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler

CONVERGED = {"solver": "newton-cg", "tol": 1e-10, "max_iter": 1000}


def plain_heldout(activations, labels, folds=None, covariate=None, only=None, **solver):
    """One scaler and one logistic regression for each fold, or for the folds in `only`."""
    folds = np.arange(len(labels)) if folds is None else folds
    scores = np.zeros(len(labels))
    for fold in np.unique(folds) if only is None else only:
        train, values = folds != fold, activations
        if covariate is not None:
            values = values - LinearRegression().fit(covariate[train, None], values[train]).predict(covariate[:, None])
        scaler = StandardScaler().fit(values[train])
        probe = LogisticRegression(class_weight="balanced", **solver).fit(
            scaler.transform(values[train]), labels[train]
        )
        scores[~train] = probe.decision_function(scaler.transform(values[~train]))
    return scores


@torch.no_grad()
def plain_activations(model, blocks, sequences):
    """(prompt, layer, width) at the last token, one prompt at a time."""
    found = []

    def keep(_module, _inputs, output):
        found.append((output if isinstance(output, torch.Tensor) else output[0])[0, -1].float().cpu())

    hooks = [block.register_forward_hook(keep) for block in blocks]
    for ids in sequences:
        model(input_ids=torch.tensor([ids], device=model.device), use_cache=False)
    for hook in hooks:
        hook.remove()
    return torch.stack(found).reshape(len(sequences), len(blocks), -1).numpy()


def relative_error(ours, theirs):
    return float((np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).max())
