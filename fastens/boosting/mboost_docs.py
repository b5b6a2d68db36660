"""The docstring sections that GLMBoost, GAMBoost and TreeBoost have in common."""

from collections.abc import Callable
from textwrap import dedent
from typing import TypeVar

from sklearn.base import ClassifierMixin

Model = TypeVar("Model", bound=type)

_SECTIONS = """
Parameters
----------
n_estimators : int, default=100
    Number of rounds (mboost's `mstop`). With `cv`, the most that may be chosen.
learning_rate : float, default=0.1
    Share of each round's fit that is added (mboost's `nu`).{parameters}
cv : int, splitter or iterable of (train, test) positions, optional
    Choose the number of rounds with the least held-out loss (mboost's `cvrisk`). The folds are
    purged when `fit` gets spans.
n_jobs : int, optional
    The most threads to use; all cores by default. It changes no result.

Attributes
----------
n_estimators_ : int
    Rounds in the model. Cross-validation may choose 0.
train_loss_ : ndarray of shape (n_estimators_ + 1,)
    Weighted mean training loss, from before the first round.
cv_loss_ : ndarray of shape (n_folds, n_estimators + 1)
    Each fold's weighted mean held-out loss. Only with `cv`.{attributes}

Examples
--------
>>> from sklearn.datasets import {data}
>>> X, y = {data}(return_X_y=True)
>>> {name}().fit(X, y).score(X, y) > {score}
True
"""

_REGRESSION = {"data": "load_diabetes", "score": 0.5}
_CLASSES = {"data": "load_breast_cancer", "score": 0.95}


def documented(parameters: str = "", attributes: str = "") -> Callable[[Model], Model]:
    """A class decorator that appends the shared docstring sections, with these entries."""

    def append_sections(model: Model) -> Model:
        entries: dict[str, object] = {
            "parameters": dedent(parameters),
            "attributes": dedent(attributes),
        }
        entries |= {
            "name": model.__name__,
            **(_CLASSES if issubclass(model, ClassifierMixin) else _REGRESSION),
        }
        model.__doc__ = f"{model.__doc__}\n{_SECTIONS.format(**entries)}"
        return model

    return append_sections
