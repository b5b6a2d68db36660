"""The members of an average that was given none, and how far its weights may favour one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from fastens._data.dataset import Dataset
from fastens.bagging.forest import RandomForestClassifier, RandomForestRegressor
from fastens.boosting.gradient.estimators import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from fastens.boosting.gradient.recipe import FINAL_STEPS
from fastens.combining.combination import combination_weights
from fastens.combining.ridge import AutoRidgeClassifier, AutoRidgeRegressor
from fastens.resampling.evidence import lead
from fastens.resampling.pilot_blocks import (
    HELD_OUT,
    LABELS_A_BLOCK,
    MOST_BLOCKS,
    N_FOLDS,
    Settled,
    is_auto,
)
from fastens.resampling.time_blocks import time_blocks

Floats = NDArray[np.float64]

TREES_A_FOLD = 32  # The weights need a forest's errors only roughly.
# Weights are equal while the best ones lead by this few standard errors, and the best ones at this
# many. Good members' errors are so alike that the best weights are mostly chance.
DOUBTED, TRUSTED = 1.0, 2.0


def default_members(classifies: bool, seed: int, n_jobs: int | None) -> dict[str, Any]:
    forest = RandomForestClassifier if classifies else RandomForestRegressor
    booster = GradientBoostingClassifier if classifies else GradientBoostingRegressor
    return {
        "forest": forest(n_jobs=n_jobs, random_state=seed),
        "booster": booster(n_jobs=n_jobs, random_state=seed),
        "linear": AutoRidgeClassifier() if classifies else AutoRidgeRegressor(),
    }


def members_for_folds(fitted: dict[str, Any]) -> dict[str, Any]:
    """Unfitted copies that keep what the fitted members chose.

    Choosing again in every fold would take most of the time, and a fold of a short history would
    have too little left to choose on. Only the weights depend on these folds.
    """
    copies = {name: clone(member) for name, member in fitted.items()}
    copies["forest"].set_params(n_estimators=TREES_A_FOLD)
    for name in "forest", "booster":
        model = fitted[name]
        if model.bag_rule_ == HELD_OUT:
            free = [key for key, value in copies[name].get_params().items() if is_auto(value)]
            chosen = {key: getattr(model, f"{key}_") for key in free if hasattr(model, f"{key}_")}
            chosen["max_samples"] = Settled(model.max_samples_, model.shrinkage_)
            if name == "booster":  # The pilots' longer steps are good enough here too.
                chosen["n_estimators"] //= FINAL_STEPS
                chosen["learning_rate"] *= FINAL_STEPS
            copies[name].set_params(**chosen)
    return copies


def cautious_weights(errors: Floats, held_out: Dataset) -> Floats:
    """Equal weights, moved toward the best on the simplex as far as blocks of time agree.

    `errors` has a column a member, and one line for each output of each row in turn.
    """
    n_rows, n_members = len(held_out.y), errors.shape[1]
    weights = np.ones(n_rows) if held_out.weights is None else held_out.weights
    weights = weights / weights.max()
    errors = errors / (np.abs(errors).max() or 1.0)
    equal = np.full(n_members, 1 / n_members)
    best = combination_weights(
        errors, "simplex", sample_weight=weights.repeat(len(errors) // n_rows)
    )
    gains = np.einsum("ij,j->i", errors, equal) ** 2 - np.einsum("ij,j->i", errors, best) ** 2
    present = np.flatnonzero(weights)
    by_row = (gains.reshape(n_rows, -1).sum(axis=1) * weights)[present]
    by_block = np.bincount(_blocks(held_out.take(present)), by_row).astype(np.float64)
    if len(by_block) < 2:
        return equal
    trust = np.clip((lead(by_block) - DOUBTED) / (TRUSTED - DOUBTED), 0, 1)
    return np.asarray(equal + trust * (best - equal))


def _blocks(held_out: Dataset) -> NDArray[np.intp]:
    if held_out.spans is None:
        return np.arange(len(held_out.y)) % MOST_BLOCKS
    wanted = max(round(held_out.spans.uniqueness().sum() / LABELS_A_BLOCK), N_FOLDS)
    n_starts = len(np.unique(held_out.spans.first))
    return time_blocks(held_out.spans, min(wanted, MOST_BLOCKS, n_starts))
