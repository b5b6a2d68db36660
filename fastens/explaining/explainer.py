"""A fitted model, reduced to what splitting its predictions among the features needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import take_features

Floats = NDArray[np.float64]

PREDICTION, PROBABILITY, LOG_ODDS = "prediction", "probability", "log-odds"
LOG_PREDICTION, DECISION = "log of the prediction", "decision function"


@dataclass(frozen=True)
class Explainer:
    """`base` and the sum over the features of `split(X, n_jobs)` make the model's output."""

    scale: str  # What that output is.
    base: Floats  # By column of the output.
    split: Callable[[Any, int | None], Floats]  # Checks X; gives rows x features x columns.

    def mapped(self, matrix: Floats, shift: Floats | float, scale: str) -> "Explainer":
        """The explainer of `output @ matrix + shift`."""
        return Explainer(scale, self.base @ matrix + shift, partial(_mapped, self, matrix))

    def after(self, prepare: Callable[[Any], Any]) -> "Explainer":
        """The explainer of a model that first applies `prepare`, which keeps features apart."""
        return Explainer(self.scale, self.base, partial(_prepared, self, prepare))


def constant(scale: str, value: Any) -> Explainer:
    base = np.ravel(value).astype(np.float64)
    return Explainer(scale, base, partial(_zeros, len(base)))


def weighted_sum(
    members: Sequence[Explainer],
    weights: Floats,
    features: Sequence[NDArray[np.intp]] | None = None,
) -> Explainer:
    """Shapley values are linear in the model. `features` are the columns that each member sees."""
    base = np.sum([w * member.base for w, member in zip(weights, members, strict=True)], axis=0)
    return Explainer(members[0].scale, base, partial(_summed, members, weights, features))


def _mapped(inner: Explainer, matrix: Floats, X: Any, n_jobs: int | None) -> Floats:
    # Unlike BLAS, this gives a row the same bits in any batch.
    return np.asarray(np.einsum("rfi,io->rfo", inner.split(X, n_jobs), matrix))


def _prepared(
    inner: Explainer, prepare: Callable[[Any], Any], X: Any, n_jobs: int | None
) -> Floats:
    return inner.split(prepare(X), n_jobs)


def _zeros(width: int, X: Any, _: int | None) -> Floats:
    return np.zeros((*X.shape, width))


def _summed(
    members: Sequence[Explainer],
    weights: Floats,
    features: Sequence[NDArray[np.intp]] | None,
    X: Any,
    n_jobs: int | None,
) -> Floats:
    total = _zeros(len(members[0].base), X, n_jobs)
    for index, (member, weight) in enumerate(zip(members, weights, strict=True)):
        columns = None if features is None else features[index]
        values = member.split(take_features(X, columns), n_jobs)
        values *= weight
        if columns is None:
            total += values
        else:  # A column that a member drew twice gets the parts of both its copies.
            np.add.at(total.swapaxes(0, 1), columns, values.swapaxes(0, 1))
    return total
