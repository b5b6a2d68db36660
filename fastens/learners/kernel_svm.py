"""Predictions of fitted kernel SVMs through blocked matrix products, in place of libsvm's loop."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR, NuSVC, NuSVR
from sklearn.utils import check_array

from fastens._kernels.exponential import exponentiate
from fastens.learners.members import untouchable

# Kernel values computed at once: 512 KiB, which stays in a core's cache.
BLOCK_VALUES = 65_536
MOST_CLASSES = 256  # A block holds a decision for each row and pair of classes.


def with_fast_kernel(member: Any, X: Any) -> tuple[Any, Any]:
    """A model and an input that predict as `member` does on X, faster if it ends in an SVM."""
    svm = member[-1] if type(member) is Pipeline else member
    if not _supported(svm):
        return member, X
    if svm is not member and len(member) > 1:
        X = member[:-1].transform(untouchable(X))
    return (svm if sparse.issparse(X) else KernelMachine(svm)), X


def _supported(svm: Any) -> bool:
    return (
        type(svm) in (SVC, NuSVC, SVR, NuSVR)
        and svm.kernel in ("linear", "poly", "rbf", "sigmoid")
        and not hasattr(svm, "predict_proba")
        and not getattr(svm, "break_ties", False)
        and isinstance(svm.support_vectors_, np.ndarray)
        and len(svm.support_vectors_) > 0
        and len(svm.dual_coef_) < MOST_CLASSES
    )


class KernelMachine:
    """The `predict` of a fitted SVC, NuSVC, SVR or NuSVR, equal to libsvm's up to rounding."""

    def __init__(self, svm: Any) -> None:
        self._svm = svm

    def predict(self, X: Any) -> NDArray[Any]:
        svm = self._svm
        X = check_array(X, dtype=np.float64, input_name="X", estimator=svm)
        if len(svm.dual_coef_) > 1:
            winners = [self._winners(block) for block in self._kernel_blocks(X)]
            return np.asarray(svm.classes_[np.concatenate(winners)])
        if svm.kernel == "linear":
            decisions = X @ svm.coef_[0]
        else:
            dual = svm.dual_coef_[0]
            decisions = np.concatenate([block @ dual for block in self._kernel_blocks(X)])
        decisions += svm.intercept_
        # scikit-learn flips libsvm's sign for two classes.
        return np.asarray(svm.classes_.take(decisions >= 0) if is_classifier(svm) else decisions)

    def _kernel_blocks(self, X: NDArray[np.float64]) -> Iterator[NDArray[np.float64]]:
        """The kernel between some rows and every support vector. Each block replaces the last."""
        svm = self._svm
        rows, vectors = self._factors(X)
        n_rivals, n_vectors = svm.dual_coef_.shape
        # `_winners` loops over the classes once a block, so many classes need taller blocks.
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

    def _winners(self, kernel: NDArray[np.float64]) -> NDArray[np.intp]:
        """The class that wins most duels. `dual_coef_` has a row for each rival of a vector."""
        svm = self._svm
        n_classes = len(svm.classes_)
        parts = np.empty((n_classes, n_classes - 1, len(kernel)))
        start = 0
        for part, end in zip(parts, np.cumsum(svm.n_support_), strict=True):
            np.matmul(svm.dual_coef_[:, start:end], kernel[:, start:end].T, out=part)
            start = end
        votes = np.zeros((n_classes, len(kernel)), np.int32)
        intercepts = svm.intercept_
        for i in range(n_classes - 1):  # Class i against each later one.
            n_later = n_classes - 1 - i
            wins = parts[i, i:] + parts[i + 1 :, i] + intercepts[:n_later, None] > 0
            votes[i] += wins.sum(axis=0)
            votes[i + 1 :] += ~wins
            intercepts = intercepts[n_later:]
        return np.asarray(votes.argmax(axis=0))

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
