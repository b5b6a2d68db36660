"""scikit-learn's histogram gradient boosting.

Its own methods check and encode the inputs, and turn scores into predictions. fastens grows the
trees, with scikit-learn's starting score, validation rows and rule for stopping.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

# The private module keeps the originals while the public names are patched.
from sklearn.ensemble._hist_gradient_boosting import gradient_boosting as theirs
from sklearn.model_selection import train_test_split
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils.validation import _check_monotonic_cst, _check_y

from fastens._checks.rows import check_weights
from fastens._data.dataset import Dataset
from fastens._engine.runner import progress_bar
from fastens._threads.forks import cached_property
from fastens._threads.pool import thread_count
from fastens.boosting.checks import check_units
from fastens.boosting.gradient.coded import code_features
from fastens.boosting.gradient.descent import Descent, Sample
from fastens.boosting.gradient.objective import Objective
from fastens.boosting.gradient.settings import Settings, tree_settings
from fastens.boosting.losses import Floats
from fastens.compat.sklearn.accelerated import Accelerated, refuse_extra_arguments
from fastens.compat.sklearn.predictors import BoostedRounds, bin_mapper, move_to_bins

# The losses that fastens has, each with the factor from fastens' measure of it to scikit-learn's.
_LOSS_SCALES = {
    "squared_error": 0.5,
    "poisson": 0.5,
    "absolute_error": 1.0,
    "quantile": 1.0,
    "log_loss": 1.0,
}
_MOST_ROWS_WITHOUT_STOPPING = 10_000  # Under early_stopping="auto".


class _PlainNewton(Objective):
    """scikit-learn does not shorten the steps of a softmax."""

    def rules(self, y: Floats, weights: Floats | None, scores: Floats) -> dict[str, float]:
        return super().rules(y, weights, scores) | {"curvature_factor": 1.0}


class _HistGradientBoosting(Accelerated, theirs.BaseHistGradientBoosting):
    _members_attribute = "_predictors"
    _has_our_bins = False  # Whether the exported trees' bin numbers are those of fastens' bins.

    @cached_property
    def _predictors(self) -> list[Any]:
        return self._hand_over()

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        return len(self._ours) if self._ours else int(super().n_iter_)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit with fastens or, for an option or input that it lacks, with scikit-learn."""
        given = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        validation = {name: value for name, value in given.items() if value is not None}
        return super().fit(X, y, sample_weight, **validation)

    def _fit_with_fastens(self, X: Any, y: Any, sample_weight: Any = None, **extra: Any) -> None:
        self._refuse_what_we_lack()
        X, categories = self._preprocess_X(X, reset=True)
        data = self._dataset(X, self._encode_y(_check_y(y, estimator=self)), sample_weight)
        if sample_weight is not None:
            self._fitted_with_sw = True
        weights = self._finalize_sample_weight(data.weights, data.y)
        data = replace(data, weights=check_weights(weights, len(data)))
        self._validate_parameters()
        self._n_features, self._loss = X.shape[1], self._get_loss(sample_weight=data.weights)
        self._decide_on_stopping(len(data), extra)  # It may fall back, so it precedes any draw.
        generator = check_random_state(self.random_state)
        self._random_seed, seed = (generator.randint(2**32 - 1, dtype="u8") for _ in range(2))
        self._feature_subsample_rng = np.random.default_rng(seed)
        train, held_out = self._split(data, extra)
        base = self._loss.fit_intercept_only(y_true=train.y, sample_weight=train.weights).ravel()
        n_levels = np.array([0 if c is None else max(len(c), 1) for c in categories or ()], int)
        descent, bins = self._start(train, held_out, base, n_levels if categories else None, seed)
        self._descend(descent, train, held_out, base)
        self._baseline_prediction, self._scorer = base.reshape(1, -1), None
        self._bin_mapper, self._has_our_bins = bin_mapper(bins, self.max_bins, categories), True
        ensemble, gains = descent.grown.ensemble(np.zeros(len(base))), descent.grown.gains()
        self._keep(BoostedRounds(ensemble, gains, self._bin_mapper.bin_thresholds_))

    def _refuse_what_we_lack(self) -> None:
        if not isinstance(self.loss, str) or self.loss not in _LOSS_SCALES:
            raise ValueError(f"loss is none of {', '.join(_LOSS_SCALES)}")
        if self.interaction_cst is not None:
            raise ValueError("interaction_cst is set")
        if self.warm_start:
            raise ValueError("warm_start is set")

    def _dataset(self, X: Floats, y: Floats, sample_weight: Any) -> Dataset:
        check_consistent_length(X, y)
        return Dataset(X, y, check_weights(sample_weight, len(y)))

    def _decide_on_stopping(self, n_rows: int, given: dict[str, Any]) -> None:
        provided = "X_val" in given and "y_val" in given and self.early_stopping is not False
        if not provided:
            refuse_extra_arguments(given)
        stops = self.early_stopping
        if stops == "auto":
            stops = n_rows > _MOST_ROWS_WITHOUT_STOPPING
            if provided and not stops:  # Releases differ on whether this turns stopping on.
                raise ValueError("X_val is given for few rows, with early_stopping='auto'")
        self.do_early_stopping_ = stops
        self._use_validation_data = self.validation_fraction is not None or provided
        if stops and self.scoring != "loss":
            raise ValueError("early stopping is by a scorer, not by the loss")

    def _split(self, data: Dataset, given: dict[str, Any]) -> tuple[Dataset, Dataset | None]:
        """The rows to train on, and those that decide when to stop, as the original picks them."""
        if given:
            X = self._preprocess_X(given["X_val"], reset=False)
            y = self._encode_y_val(_check_y(given["y_val"], estimator=self))
            return data, self._dataset(X, y, given.get("sample_weight_val"))
        if not self.do_early_stopping_ or self.validation_fraction is None:
            return data, None
        train, held_out = train_test_split(
            np.arange(len(data)),
            test_size=self.validation_fraction,
            stratify=data.y if hasattr(self._loss, "predict_proba") else None,
            random_state=self._random_seed,
        )
        return data.take(np.sort(train)), data.take(np.sort(held_out))

    def _start(
        self, train: Dataset, held_out: Dataset | None, base: Floats, n_levels: Any, seed: int
    ) -> tuple[Descent, Any]:
        """A fit that has no rounds yet, and its bins."""
        threads = min(thread_count(None), _openmp_effective_n_threads())
        coded = code_features(train.X, train.weights, self.max_bins, threads, n_levels)

        def sample(data: Dataset, codes: Any) -> Sample:
            return Sample(replace(data, X=codes), np.broadcast_to(base, (len(data), len(base))))

        followed = None
        if held_out is not None:
            followed = sample(held_out, coded.book.encode(held_out.X, threads))
        objective = replace(self._objective(train.y), directions=self._directions())
        recipe = objective, self._settings(train), int(seed), threads
        return Descent(sample(train, coded), *recipe, followed), coded.book.bins

    def _objective(self, y: Floats) -> Objective:
        if self.loss != "log_loss":
            check_units("y", y.min(), y.max())
            return Objective.for_numbers(self.loss, self.quantile, y)
        if len(self.classes_) < 2:
            raise ValueError("y holds one class")
        return _PlainNewton.for_classes(len(self.classes_))

    def _directions(self) -> NDArray[np.int64]:
        """Each column's constraint, once the original has moved the categorical ones first."""
        directions = _check_monotonic_cst(self, self.monotonic_cst).astype(np.int64)
        if self.is_categorical_ is None:
            return np.asarray(directions)
        if directions[self.is_categorical_].any():
            raise ValueError("a categorical feature has a monotonic constraint")
        return np.concatenate([directions[self.is_categorical_], directions[~self.is_categorical_]])

    def _settings(self, train: Dataset) -> Settings:
        # fastens scales the weights to a mean of 1, so the penalty must follow them.
        weights = train.weights
        mean_weight = 1.0 if weights is None else float(weights[weights > 0].mean())
        return replace(
            tree_settings(vars(self) | {"n_estimators": self.max_iter}, train),
            l2_regularization=self.l2_regularization / mean_weight,
            max_features=max(1, math.ceil(self.max_features * self._n_features)),
        )

    def _descend(
        self, descent: Descent, train: Dataset, held_out: Dataset | None, base: Floats
    ) -> None:
        """Add rounds until the original would stop, and record its scores."""
        scale = _LOSS_SCALES[self.loss]
        watched = descent.losses if held_out is None else descent.held_out_losses
        with progress_bar(self.max_iter, "round", self.verbose) as progress:
            while True:
                n_more = self.max_iter - descent.n_rounds
                if self.do_early_stopping_:
                    patience, tolerance = self.n_iter_no_change, self.tol / scale
                    n_more = min(n_more, _rounds_until_stop(watched, patience, tolerance))
                if not n_more:
                    break
                descent.advance(n_more, progress)
                if descent.diverged:
                    raise ValueError("the loss diverges")
        self.train_score_ = self.validation_score_ = np.empty(0)
        if self.do_early_stopping_:
            self.train_score_ = self._scores(descent.losses, train, base)
        if held_out is not None:
            self.validation_score_ = self._scores(descent.held_out_losses, held_out, base)

    def _scores(self, losses: list[float], data: Dataset, base: Floats) -> Floats:
        """The original's negated losses, which differ from fastens' by a factor and a constant."""
        scaled = _LOSS_SCALES[self.loss] * np.array(losses)
        if self.loss != "poisson":
            return -scaled
        first = self._loss(data.y, np.full(len(data), base[0]), sample_weight=data.weights)
        return np.asarray(scaled[0] - scaled - first)

    def _raw_predict(self, X: Any, n_threads: int | None = None) -> Any:
        rounds = self._ours
        if rounds is not None:
            threads = min(thread_count(None), _openmp_effective_n_threads(n_threads))
            sums = rounds.ensemble.predict(self._preprocess_X(X, reset=False), threads)
            return sums + self._baseline_prediction
        if self._has_our_bins and getattr(self, "_in_fit", False):
            # A warm start has found new bins, and is about to predict in them.
            move_to_bins(self._predictors, self._bin_mapper.bin_thresholds_)
            self._has_our_bins = False
        return super()._raw_predict(X, n_threads)

    def _staged_raw_predict(self, X: Any) -> Iterator[Any]:
        rounds = self._ours
        if rounds is None:
            yield from super()._staged_raw_predict(X)
            return
        X = self._preprocess_X(X, reset=False)
        for sums in rounds.ensemble.staged(X, self.n_trees_per_iteration_):
            yield sums + self._baseline_prediction

    def _prepare_to_fall_back(self) -> None:
        super()._prepare_to_fall_back()
        self._has_our_bins = self._has_our_bins and self.warm_start


def _rounds_until_stop(losses: list[float], patience: int, tolerance: float) -> int:
    """The fewest further rounds after which the original could stop; 0 if it would stop now.

    It stops once `patience` rounds in a row have all failed to beat the one before them.
    """
    last = len(losses) - 1
    unbeaten = next(
        number
        for number in range(max(last - patience, 0), last + 1)
        if all(later >= losses[number] - tolerance for later in losses[number + 1 :])
    )
    return unbeaten + patience - last


class HistGradientBoostingClassifier(_HistGradientBoosting, theirs.HistGradientBoostingClassifier):
    """`sklearn.ensemble.HistGradientBoostingClassifier`, fitted by fastens where it can be."""


class HistGradientBoostingRegressor(_HistGradientBoosting, theirs.HistGradientBoostingRegressor):
    """`sklearn.ensemble.HistGradientBoostingRegressor`, fitted by fastens where it can be."""
