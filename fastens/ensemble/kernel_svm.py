"""Predictions of fitted kernel SVMs through blocked matrix products, in place of libsvm's loop."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR, NuSVC, NuSVR
from sklearn.utils import check_array

from fastens._engine.members import untouchable

# Kernel values computed at once: 512 KiB, which stays in a core's cache.
BLOCK_VALUES = 65_536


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
    )


class KernelMachine:
    """The `predict` of a fitted SVC, NuSVC, SVR or NuSVR, equal to libsvm's up to rounding."""

    def __init__(self, svm: Any) -> None:
        self._svm = svm
        self._classes = getattr(svm, "classes_", None)

    def predict(self, X: Any) -> NDArray[Any]:
        X = check_array(X, dtype=np.float64, input_name="X", estimator=self._svm)
        decisions = self._decisions(X)
        if self._classes is None:
            return decisions[:, 0]
        if len(self._classes) == 2:  # scikit-learn flips libsvm's sign for two classes.
            return np.asarray(self._classes.take(decisions[:, 0] >= 0))
        votes = np.zeros((len(self._classes), len(X)), np.int32)
        for (i, j), decision in zip(self._pairs(), decisions.T, strict=True):
            votes[i] += decision > 0
            votes[j] += decision <= 0
        return np.asarray(self._classes[votes.argmax(axis=0)])

    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self._svm.classes_)), 2))

    def _decisions(self, X: NDArray[np.float64]) -> NDArray[np.float64]:
        svm, coefficients = self._svm, self._coefficients()
        if svm.kernel == "linear":
            return np.asarray(X @ (svm.support_vectors_.T @ coefficients) + svm.intercept_)
        rows, vectors = self._factors(X)
        step = max(16, BLOCK_VALUES // len(coefficients))
        buffer = np.empty((min(step, len(X)), len(coefficients)))
        decisions = np.empty((len(X), coefficients.shape[1]))
        for start in range(0, len(X), step):
            block = rows[start : start + step]
            values = np.matmul(block, vectors, out=buffer[: len(block)])
            if svm.kernel == "poly":
                values = _integer_power(values, svm.degree)
            else:
                (np.exp if svm.kernel == "rbf" else np.tanh)(values, out=values)
            np.matmul(values, coefficients, out=decisions[start : start + step])
        return np.asarray(decisions + svm.intercept_)

    def _factors(self, X: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Two matrices whose product is the argument of the kernel's exp, tanh or power."""
        svm = self._svm
        vectors, gamma = svm.support_vectors_, svm._gamma  # The value that "scale" stood for.
        ones, vector_ones = np.ones(len(X)), np.ones(len(vectors))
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

    def _coefficients(self) -> NDArray[np.float64]:
        """Support vectors x decision functions, from the layout of `dual_coef_`."""
        dual = self._svm.dual_coef_
        if len(dual) == 1:
            return np.ascontiguousarray(dual.T)
        ends = np.cumsum(self._svm.n_support_)
        of_class = [slice(end - n, end) for end, n in zip(ends, self._svm.n_support_, strict=True)]
        coefficients = np.zeros((dual.shape[1], len(self._pairs())))
        for pair, (i, j) in enumerate(self._pairs()):
            coefficients[of_class[i], pair] = dual[j - 1, of_class[i]]
            coefficients[of_class[j], pair] = dual[i, of_class[j]]
        return coefficients


def _integer_power(values: NDArray[np.float64], degree: int) -> NDArray[np.float64]:
    """Repeated products; `numpy.power` is many times slower on negative bases."""
    result = np.ones_like(values)
    for _ in range(degree):
        result *= values
    return result
