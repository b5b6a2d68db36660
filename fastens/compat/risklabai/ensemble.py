"""The accuracy of bagged classifiers, in theory and by experiment."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import validate_data

from fastens import theory
from fastens._checks.limits import MAX_MEMBERS
from fastens._checks.rows import check_length
from fastens._checks.scalars import check_choice, check_int
from fastens.compat.sklearn import BaggingClassifier

Floats = NDArray[np.float64]


def bagging_classifier_accuracy(N: int, p: Any, k: int | None = None) -> Any:
    """The chance that more than half of an odd N voters are right or, given `k`, more than N/k."""
    if k is None and N % 2 == 0:
        raise ValueError(f"N must be odd unless k is given, got {N}")
    return theory.bagging_classifier_accuracy(N, p, 2 if k is None else k)


class BaggingClassifierAccuracy:
    """Bagged entropy trees for two classes, whose hard votes are weighted in three ways."""

    def __init__(
        self,
        n_estimators: int = 1000,
        max_samples: int = 100,
        max_features: float = 1.0,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.random_state = random_state
        self.base_estimator = DecisionTreeClassifier(
            criterion="entropy", max_features=1, class_weight="balanced"
        )
        self.clf = BaggingClassifier(
            self.base_estimator,
            n_estimators,
            max_samples=max_samples,
            max_features=max_features,
            random_state=random_state,
        )
        self.estimators_: Any = None
        self.weights_: Any = None
        self.c_i_scores_: Any = None
        self.class_0_ = self.class_1_ = None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the trees, and forget the scores and weights of any earlier ones."""
        if (n_classes := len(np.unique(y))) != 2:
            raise ValueError(f"only binary classification is supported; y has {n_classes} classes")
        self.estimators_ = self.clf.fit(X, y).estimators_
        self.class_0_, self.class_1_ = self.clf.classes_
        self.weights_ = self.c_i_scores_ = None
        return self

    def calculate_c_i(self, X: Any, y: Any) -> Floats:
        """Each tree's accuracy."""
        y = _labels(y, X)
        self.c_i_scores_ = np.array([np.mean(self.clf.classes_[v] == y) for v in self._votes(X)])
        return self.c_i_scores_

    def calculate_weights(self, X: Any, y: Any) -> dict[str, Floats]:
        """Weights that sum to 1: "uniform", by accuracy ("c_i"), by 1 - accuracy² ("variance")."""
        scores = self.calculate_c_i(X, y) if self.c_i_scores_ is None else self.c_i_scores_
        uniform = np.full(len(scores), 1 / len(scores))
        schemes = {"c_i": scores, "variance": 1 - scores**2}
        self.weights_ = {"uniform": uniform} | {
            name: raw / raw.sum() if raw.any() else uniform for name, raw in schemes.items()
        }
        return self.weights_

    def predict(self, X: Any, weight_scheme: str = "uniform") -> NDArray[Any]:
        """The class with more weighted votes; a tie goes to the first."""
        return self._winners(X, [weight_scheme])[0]

    def evaluate_all_schemes(
        self, X_test: Any, y_test: Any, X_train: Any, y_train: Any
    ) -> dict[str, float]:
        """Fit and weigh on the training data, then give each scheme's test accuracy."""
        schemes = list(self.fit(X_train, y_train).calculate_weights(X_train, y_train))
        accuracies = np.mean(self._winners(X_test, schemes) == _labels(y_test, X_test), axis=1)
        return dict(zip(schemes, accuracies.tolist(), strict=True))

    def _winners(self, X: Any, schemes: list[str]) -> NDArray[Any]:
        if self.weights_ is None:
            raise NotFittedError("there are no weights yet; call fit, then calculate_weights")
        chosen = [self.weights_[check_choice("weight_scheme", s, self.weights_)] for s in schemes]
        tallies = np.zeros((2, len(schemes), len(X)))  # Apart, so that equal weights tie exactly.
        for weights, votes in zip(np.transpose(chosen), self._votes(X), strict=True):
            tallies += weights[:, None] * (votes == [[[0]], [[1]]])
        return self.clf.classes_[tallies.argmax(axis=0)]

    def _votes(self, X: Any) -> Iterator[NDArray[np.intp]]:
        """Each tree's class numbers."""
        if self.estimators_ is None:
            raise NotFittedError("there are no trees yet; call fit")
        X = validate_data(self.clf, X, reset=False, dtype=np.float32, ensure_all_finite="allow-nan")
        for tree, features in zip(self.estimators_, self.clf.estimators_features_, strict=True):
            yield tree.predict(X if len(features) == X.shape[1] else X[:, features], False)


def calculate_bootstrap_accuracy(
    clf: Any, X: Any, y: Any, n_bootstraps: int = 1000
) -> tuple[Floats, float, float]:
    """Accuracies on resamples from NumPy's global generator, their mean and their deviation."""
    right = np.ravel(clf.predict(X)) == _labels(y, X)
    rounds, n = range(check_int("n_bootstraps", n_bootstraps, 2, MAX_MEMBERS)), len(right)
    scores = np.array([right[np.random.randint(n, size=n)].mean() for _ in rounds])  # noqa: NPY002
    return scores, scores.mean(), scores.std(ddof=1)


def plot_bootstrap_accuracy_distribution(
    a_n_values: Any, a_n_mean: float, a_n_std: float, ax: Any = None
) -> Any:
    """A histogram of the accuracies under their normal curve. Returns the Axes."""
    from matplotlib import pyplot
    from scipy.stats import norm

    ax = pyplot.subplots()[1] if ax is None else ax
    # Accuracies lie on a lattice, which bins of any other width would alias.
    step = np.diff(np.unique(a_n_values)).min(initial=1.0) if a_n_std else 0.01
    width = step * np.ceil(max(np.ptp(a_n_values), step) / step / 30)
    bins = np.arange(np.min(a_n_values) - step / 2, np.max(a_n_values) + width, width)
    ax.hist(a_n_values, bins, density=True, alpha=0.6, label="resamples")
    if a_n_std:
        grid = np.linspace(bins[0], bins[-1], 200)
        label = f"normal, mean {a_n_mean:.3f}, deviation {a_n_std:.3f}"
        ax.plot(grid, norm.pdf(grid, a_n_mean, a_n_std), color="black", label=label)
    ax.set(xlabel="accuracy", ylabel="density")
    ax.margins(y=0.25)
    ax.legend(loc="upper left")
    return ax


def _labels(y: Any, X: Any) -> NDArray[Any]:
    labels = np.ravel(y)
    check_length("y", len(labels), np.shape(X)[0])
    return labels
