"""Predictions of fitted kernel SVMs through blocked matrix products, in place of libsvm's loop."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR, NuSVC, NuSVR
from sklearn.utils import check_array

from fastens._kernels.exponential import exponentiate

# Kernel values computed at once: 512 KiB, which stays in a core's cache.
BLOCK_VALUES = 65_536
MOST_CLASSES = 256  # A block holds a decision for each row and pair of classes.


def is_plain_svm(svm: Any) -> bool:
    """Whether `KernelMachine` can stand in for this fitted model."""
    return (
        type(svm) in (SVC, NuSVC, SVR, NuSVR)
        and svm.kernel in ("linear", "poly", "rbf", "sigmoid")
        and getattr(svm, "decision_function_shape", "ovr") == "ovr"
        and not getattr(svm, "break_ties", False)
        and isinstance(svm.support_vectors_, np.ndarray)
        and len(svm.support_vectors_) > 0
        and len(svm.dual_coef_) < MOST_CLASSES
    )


class KernelMachine:
    """The answers of a fitted SVC, NuSVC, SVR or NuSVR, equal to libsvm's up to rounding."""

    def __init__(self, svm: Any) -> None:
        self._svm = svm

    def predict(self, X: Any) -> NDArray[Any]:
        svm = self._svm
        if len(svm.dual_coef_) > 1:
            winners = [self._duels(block)[0].argmax(axis=0) for block in self._kernel_blocks(X)]
            return np.asarray(svm.classes_[np.concatenate(winners)])
        decisions = self.decision_function(X)
        # scikit-learn flips libsvm's sign for two classes.
        return np.asarray(svm.classes_.take(decisions >= 0) if is_classifier(svm) else decisions)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        svm = self._svm
        if len(svm.dual_coef_) > 1:
            duels = (self._duels(block, with_margins=True) for block in self._kernel_blocks(X))
            # scikit-learn adds a class's summed margins to its votes, squashed to below a third.
            return np.vstack([(votes + sums / (3 * (abs(sums) + 1))).T for votes, sums in duels])
        if svm.kernel == "linear":
            decisions = self._checked(X) @ svm.coef_[0]
        else:
            dual = svm.dual_coef_[0]
            decisions = np.concatenate([block @ dual for block in self._kernel_blocks(X)])
        return np.asarray(decisions + svm.intercept_)

    def _checked(self, X: Any) -> NDArray[np.float64]:
        return np.asarray(check_array(X, dtype=np.float64, input_name="X", estimator=self._svm))

    def _kernel_blocks(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """The kernel between some rows and every support vector. Each block replaces the last."""
        svm, X = self._svm, self._checked(X)
        rows, vectors = self._factors(X)
        n_rivals, n_vectors = svm.dual_coef_.shape
        # `_duels` loops over the classes once a block, so many classes need taller blocks.
        step = max(min(16 * n_rivals, 256), BLOCK_VALUES // n_vectors)
        buffer = np.empty((min(step, len(X)), n_vectors))
        for start in range(0, len(X), step):
            block = rows[start : start + step]
            values = np.matmul(block, vectors, out=buffer[: len(block)])
            if svm.kernel == "poly":
                values = _integer_power(values, svm.degree)
            elif svm.kernel == "rbf":
                exponentiate(values)
            elif svm.kernel == "sigmoid":
                np.tanh(values, out=values)
            yield values

    def _duels(
        self, kernel: NDArray[np.float64], with_margins: bool = False
    ) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Each class's wins against the others, and on request its summed margins, by row.

        `dual_coef_` has a row for each rival class of a support vector.
        """
        svm = self._svm
        n_classes = len(svm.classes_)
        parts = np.empty((n_classes, n_classes - 1, len(kernel)))
        start = 0
        for part, end in zip(parts, np.cumsum(svm.n_support_), strict=True):
            np.matmul(svm.dual_coef_[:, start:end], kernel[:, start:end].T, out=part)
            start = end
        votes = np.zeros((n_classes, len(kernel)), np.int32)
        sums, intercepts = np.zeros(votes.shape), svm.intercept_
        for i in range(n_classes - 1):  # Class i against each later one.
            n_later = n_classes - 1 - i
            margins = parts[i, i:] + parts[i + 1 :, i] + intercepts[:n_later, None]
            wins = margins > 0
            votes[i] += wins.sum(axis=0)
            votes[i + 1 :] += ~wins
            if with_margins:
                sums[i] += margins.sum(axis=0)
                sums[i + 1 :] -= margins
            intercepts = intercepts[n_later:]
        return votes, sums

    def _factors(self, X: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Two matrices whose product is the argument of the kernel's exp, tanh or power."""
        svm = self._svm
        vectors, gamma = svm.support_vectors_, svm._gamma  # The value that "scale" stood for.
        ones, vector_ones = np.ones(len(X)), np.ones(len(vectors))
        if svm.kernel == "linear":
            return X, vectors.T
        if svm.kernel != "rbf":
            return np.column_stack([X, ones]), np.vstack(
                [gamma * vectors.T, svm.coef0 * vector_ones]
            )
        # Centring keeps |x|^2 - 2 x.v + |v|^2 from cancelling when features have an offset.
        centre = vectors.mean(axis=0)
        X, vectors = X - centre, vectors - centre
        norms, vector_norms = np.einsum("ij,ij->i", X, X), np.einsum("ij,ij->i", vectors, vectors)
        return (
            np.column_stack([X, norms, ones]),
            gamma * np.vstack([2 * vectors.T, -vector_ones, -vector_norms]),
        )


def _integer_power(values: NDArray[np.float64], degree: int) -> NDArray[np.float64]:
    """Repeated products; `numpy.power` is many times slower on negative bases."""
    result = np.ones_like(values)
    for _ in range(degree):
        result *= values
    return result
