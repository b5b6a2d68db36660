"""Linear components: a constant, then one line through each centred feature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fastens._kernels.columns import center_columns
from fastens.boosting.losses import Floats, Loss, SquaredError, weighted

Step = tuple[int, float]  # The feature, or -1 for the constant, and its change of coefficient.

# A matrix product gives this many Gram columns for the cost of a few taken one at a time.
_GRAM_BATCH = 64


@dataclass(frozen=True)
class Lines:
    """The candidates of `GLMBoost`."""

    means: Floats

    def learner(self, X: Floats, loss: Loss, scores: Floats) -> "LineLearner":
        # With more features than rows, the Gram matrix could outgrow X.
        by_gram = isinstance(loss, SquaredError) and X.shape[1] <= X.shape[0]
        return (GramLearner if by_gram else LineLearner)(X, self.means, loss, scores)


class LinePath:
    """The coefficients, round by round."""

    def __init__(self, means: Floats, steps: Sequence[Step]) -> None:
        self.means = means
        self.selected = np.array([feature for feature, _ in steps], dtype=np.intp)
        self.changes = np.array([change for _, change in steps])
        sums = np.bincount(self.selected + 1, self.changes, len(means) + 1).astype(np.float64)
        self.coef = sums[1:]
        self.intercept = float(sums[0] - (self.coef * means).sum())

    def total(self, X: Floats) -> Floats:
        return X @ self.coef + self.intercept

    def increments(self, X: Floats) -> Iterator[Floats]:
        X = np.asfortranarray(X)
        for j, change in zip(self.selected, self.changes, strict=True):
            yield np.full(len(X), change) if j < 0 else change * (X[:, j] - self.means[j])

    def importances(self, falls: Floats, n_features: int) -> Floats:
        return np.bincount(self.selected + 1, falls, n_features + 1)[1:].astype(np.float64)

    def mean_effects(self, X: Floats, weights: Floats | None) -> Floats:
        return self.coef * (self.means if weights is None else weights @ X / len(X))


class LineLearner:
    """Reads every column once a round."""

    def __init__(self, X: Floats, means: Floats, loss: Loss, scores: Floats) -> None:
        self._means, self._loss, self._scores = means, loss, scores
        self._columns = columns = np.empty((X.shape[1] + 1, len(X)))
        columns[0] = 1.0
        center_columns(X, means, columns[1:])
        if loss.weights is None:
            self._squares = np.vecdot(columns, columns)
        else:
            self._squares = np.einsum("ji,ji,i->j", columns, columns, loss.weights)
        self._squares[self._squares == 0] = np.inf  # A constant feature gets no step.
        self._inverse_norms = self._squares**-0.5
        # A feature that is constant on the training rows ties with the constant, up to rounding.
        self._inverse_norms[0] *= 1 + 1e-10

    def improve(self, rate: float) -> tuple[Step, float]:
        best, change = self._best_step(self._residual_products(), rate)
        self._scores += change * self._columns[best]
        return (best - 1, change), self._loss.evaluate(self._scores)

    def path(self, steps: Sequence[Step]) -> LinePath:
        return LinePath(self._means, steps)

    def _residual_products(self) -> Floats:
        return self._columns @ weighted(self._loss.residuals, self._loss.weights)

    def _merits(self, products: Floats) -> Floats:
        return np.abs(products) * self._inverse_norms

    def _best_step(self, products: Floats, rate: float) -> tuple[int, float]:
        best = int(self._merits(products).argmax())
        return best, rate * float(products[best]) / float(self._squares[best])


class GramLearner(LineLearner):
    """Never revisits the rows: under squared error, a step moves the columns' products with the
    residuals by a multiple of one Gram column."""

    def __init__(self, X: Floats, means: Floats, loss: Loss, scores: Floats) -> None:
        super().__init__(X, means, loss, scores)
        self._products = self._residual_products()
        self._mean_loss = loss.evaluate(scores)
        self._gram: dict[int, Floats] = {}

    def improve(self, rate: float) -> tuple[Step, float]:
        best, change = self._best_step(self._products, rate)
        if best not in self._gram:
            self._cache_likeliest()
        saved = (2 - rate) * change * float(self._products[best])
        self._mean_loss = max(self._mean_loss - saved / len(self._scores), 0.0)
        self._products -= change * self._gram[best]
        return (best - 1, change), self._mean_loss

    def _cache_likeliest(self) -> None:
        """Compute the Gram columns of the best candidates that have none yet."""
        ranked = np.argsort(-self._merits(self._products), kind="stable").tolist()
        batch = sorted([j for j in ranked if j not in self._gram][:_GRAM_BATCH])
        columns = self._columns if len(batch) == len(ranked) else self._columns[batch]
        gram = weighted(columns, self._loss.weights) @ self._columns.T
        self._gram.update(zip(batch, gram, strict=True))
