"""The linear member of the default average: a ridge that sets its own penalty on purged folds."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._data.dask_collections import computed
from fastens._data.dataset import Dataset
from fastens._data.door import indexable_rows, make_dataset
from fastens._data.partitions import Partitioned
from fastens._data.targets import encode_labels, regression_targets, shape_targets
from fastens._engine.fitting import atomic_fit
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.runner import row_chunks
from fastens._engine.scored import Classifier, Regressor
from fastens.resampling.evidence import Evidence
from fastens.resampling.pilot_blocks import PilotBlocks
from fastens.spans import Spans
from fastens.tree.bins import sample_positions
from fastens.tree.features import check_features, dense, level_counts

Floats = NDArray[np.float64]

PENALTIES = np.array([1e-4, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])  # For features of variance 1.
UNTESTED_PENALTY = 1.0  # When there is too little history to choose one.
TAIL = 0.005  # The share of a feature's values that is clipped at each end.
MOST_LEVELS = 64  # Of one categorical feature. Rarer levels have no effect of their own.
_SAMPLE_CELLS = 2**24  # A few coefficients gain nothing from more rows than fill these.
_SAMPLE_ROWS = 500, 2**17
_CHUNK_CELLS = 2**18
_LEAST_SHARE = 1e-12  # A class may have no weight.
_MOST_SHARPENING = 20.0


class _Ridge(BaseEstimator):
    """Scores are `intercept_` plus one term a feature, and each term has a training mean of zero.

    A number's term is ``(clip(x, lower_, upper_) - means_) * coef_``, and zero for NaN. A
    categorical feature has a row of `level_effects_` for each level, and a last row for missing
    and unseen ones; the features' rows lie end to end.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"spans": True}
    _fits_partitions = True

    def __init__(self, categorical_features: Any = "from_dtype") -> None:
        self.categorical_features = categorical_features

    def _targets(self, y: NDArray[Any]) -> NDArray[Any]:
        return regression_targets(y)

    def _columns(self, y: NDArray[Any]) -> Floats:
        return np.asarray(y, np.float64)[:, None]

    def _link(self, base: Floats, moves: Floats, actual: Floats, weights: Floats) -> Floats:
        """Set `intercept_`, and return what turns each column's moves into scores."""
        self.intercept_ = base
        return np.ones(1)

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, spans: Any = None) -> Self:
        """Choose the penalty and the shrinkage on held-out blocks, then fit all rows."""
        data = make_dataset(X, y, sample_weight, spans)
        X, y = check_features(self, data.X, reset=True), self._targets(data.y)
        widths = np.minimum(level_counts(self), MOST_LEVELS) + 1
        size = int(np.clip(_SAMPLE_CELLS // widths.sum(), *_SAMPLE_ROWS))
        rows = sample_positions(len(data), data.weights, size)
        sample = Dataset(X, y, data.weights, data.spans).take(rows)
        X = dense(computed(sample.X.joined()) if isinstance(X, Partitioned) else sample.X)
        weights = np.ones(len(rows)) if sample.weights is None else sample.weights
        weights = weights / weights.max()
        design, scales, levels = self._design(np.array(X, np.float64), weights)

        actual = self._columns(sample.y)
        base = np.average(actual, axis=0, weights=weights)
        unit = float(np.abs(actual - base).max()) or 1.0  # Squares of y itself may overflow.
        targets = (actual - base) / unit
        self.alpha_, self.shrinkage_ = _choose_penalty(design, targets, weights, sample.spans)
        slopes = _ridge_path(design, targets, weights, np.array([self.alpha_]))[0] * unit
        slopes *= self.shrinkage_ * self._link(base, design @ slopes, actual, weights)
        self._keep(slopes / scales[:, None], levels)
        return self

    def _design(self, X: Floats, weights: Floats) -> tuple[Floats, Floats, list[Floats]]:
        """Centred columns, what each was divided by, and each category's columns by level."""
        counts = level_counts(self)
        numbers = np.where(counts > 0, 0.0, X)
        self.lower_, self.upper_ = _clipping_limits(numbers)
        numbers = np.clip(numbers, self.lower_, self.upper_)
        known = ~np.isnan(numbers)
        totals = weights @ known
        self.means_ = np.clip(
            weights @ np.where(known, numbers, 0) / np.where(totals, totals, 1),
            self.lower_,
            self.upper_,
        )
        numbers = self._centred(numbers)
        ranges = np.where(self.upper_ > self.lower_, self.upper_ - self.lower_, 1)
        scales = ranges * np.sqrt(weights @ np.square(numbers / ranges) / weights.sum())
        scales[scales == 0] = 1
        columns, levels = [numbers / scales], []
        for feature in np.flatnonzero(counts):
            codes = _level_rows(X[:, feature], counts[feature])
            shares = np.bincount(codes, weights, counts[feature] + 1) / weights.sum()
            kept = np.argsort(-shares[:-1], kind="stable")[:MOST_LEVELS]
            # Indicators are not scaled up, so the penalty holds rare levels nearest to zero.
            levels.append((np.arange(len(shares))[:, None] == kept) - shares[kept])
            columns.append(levels[-1][codes])
        design = np.hstack(columns)
        return design, np.r_[scales, np.ones(design.shape[1] - len(scales))], levels

    def _keep(self, slopes: Floats, levels: list[Floats]) -> None:
        ends = np.cumsum([len(self.means_), *(table.shape[1] for table in levels)])
        self.coef_, *by_category = np.split(slopes, ends[:-1])
        effects = [table @ own for table, own in zip(levels, by_category, strict=True)]
        self.level_effects_ = np.concatenate([np.empty((0, slopes.shape[1])), *effects])

    def _centred(self, X: NDArray[Any]) -> Floats:
        return np.nan_to_num(np.clip(X, self.lower_, self.upper_) - self.means_, copy=False)

    def terms(self, X: NDArray[Any]) -> Floats:
        """Each feature's term for a checked, dense X, as rows x features x scores.

        They are the scores' exact SHAP values, with `intercept_` as the base value.
        """
        terms = self._centred(X)[:, :, None] * self.coef_
        counts, first = level_counts(self), 0
        for feature in np.flatnonzero(counts):
            rows = first + _level_rows(X[:, feature], counts[feature])
            terms[:, feature] = self.level_effects_[rows]
            first += counts[feature] + 1
        return np.asarray(terms)

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = check_features(self, indexable_rows(X), reset=False)
        chunks = row_chunks(X.shape[0], max(_CHUNK_CELLS // self.coef_.size, 1))
        # Unlike BLAS, a sum along one axis in C order gives a row the same bits in any batch.
        sums = [self.terms(np.ascontiguousarray(dense(X[rows]))).sum(axis=1) for rows in chunks]
        return np.asarray(self.intercept_ + np.concatenate(sums))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class AutoRidgeRegressor(Regressor, _Ridge):
    """A ridge regression on clipped features, which takes NaN and categories."""

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The intercept plus each feature's term."""
        return self._scores(X)[:, 0]


class AutoRidgeClassifier(Classifier, _Ridge):
    """A ridge regression on each class's indicator, whose scores are log odds for a softmax."""

    def _targets(self, y: NDArray[Any]) -> NDArray[Any]:
        self.classes_, codes = encode_labels(shape_targets(y))
        return codes

    def _columns(self, y: NDArray[Any]) -> Floats:
        return np.asarray(y[:, None] == np.arange(len(self.classes_)), np.float64)

    def _link(self, base: Floats, moves: Floats, actual: Floats, weights: Floats) -> Floats:
        """Near the base rates, a move of d in a share p is a move of d / p in its logarithm.

        Further out that is too timid or too bold, so one factor on all the moves is fitted. It
        only restores the fit that the ridge had: the goal is the same covariance of the scores
        with the probabilities, which leaves the penalty's caution in place.
        """
        shares = np.maximum(base, _LEAST_SHARE)
        self.intercept_, scores = np.log(shares), moves / shares
        goal = weights @ (scores * (base + moves)).sum(axis=1)

        def excess(factor: float) -> float:
            probabilities = special.softmax(self.intercept_ + factor * scores, axis=1)
            return float(weights @ (scores * probabilities).sum(axis=1) - goal)

        if excess(0) < 0 < excess(_MOST_SHARPENING):
            return np.asarray(optimize.brentq(excess, 0, _MOST_SHARPENING, rtol=1e-3) / shares)
        return np.asarray(_MOST_SHARPENING / shares)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Any:
        """Each class's score. With two classes, the log odds of the second."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """The softmax of the scores, in the order of `classes_`."""
        return special.softmax(self._scores(X), axis=1)

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The class with the highest score."""
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=1)]


def _level_rows(column: NDArray[Any], n_levels: int) -> NDArray[np.intp]:
    return np.where(np.isnan(column), n_levels, column).astype(np.intp)


def _clipping_limits(X: Floats) -> tuple[Floats, Floats]:
    """Limits that cut each column's finite tails, unless its tails are all that varies in it."""
    finite, columns = np.isfinite(X), np.arange(X.shape[1])
    ordered = np.sort(np.where(finite, X, np.nan), axis=0)
    last = np.maximum(np.count_nonzero(finite, axis=0) - 1, 0)
    cut = (TAIL * last).astype(np.intp)
    cut[ordered[cut, columns] == ordered[last - cut, columns]] = 0
    return np.nan_to_num(ordered[cut, columns]), np.nan_to_num(ordered[last - cut, columns])


def _ridge_path(design: Floats, targets: Floats, weights: Floats, penalties: Floats) -> Floats:
    """Slopes for centred columns and targets, as penalties x columns x targets."""
    roots = np.sqrt(weights / weights.sum())[:, None]
    design, targets = design * roots, targets * roots
    tall = design.shape[0] >= design.shape[1]
    sizes, axes = np.linalg.eigh(design.T @ design if tall else design @ design.T)
    projected = axes.T @ (design.T @ targets if tall else targets)
    path = axes @ (projected / (sizes + penalties[:, None])[:, :, None])
    return np.asarray(path if tall else design.T @ path)


def _choose_penalty(
    design: Floats, targets: Floats, weights: Floats, spans: Spans | None
) -> tuple[float, float]:
    """The penalty with the least held-out error, and the share of its forecast to keep."""
    if spans is None:  # Rows may be sorted by their labels, so the folds take them at random.
        order = np.random.default_rng(0).permutation(len(design))
        spans = Spans(order, order)
    blocks = PilotBlocks(spans, None, width=targets.shape[1])
    if not blocks.enough_history:
        return UNTESTED_PENALTY, 1.0
    sums = np.zeros((len(PENALTIES), 2, blocks.n_blocks))
    for turn, scored in enumerate(blocks.scored):
        train = blocks.drawable(turn)
        columns, labels, own = design[train], targets[train], weights[train]
        centre, base = own @ columns / own.sum(), own @ labels / own.sum()
        path = _ridge_path(columns - centre, labels - base, own, PENALTIES)
        surprises = targets[scored] - base
        for moves, totals in zip((design[scored] - centre) @ path, sums, strict=True):
            for total, other in zip(totals, (surprises, moves), strict=True):
                total += blocks.block_sums(turn, np.einsum("ij,ij->i", moves, other), weights)
    trials = [Evidence(*totals) for totals in sums]
    best = int(np.argmax([trial.gains(1).sum() for trial in trials]))
    return float(PENALTIES[best]), trials[best].shrinkage()
