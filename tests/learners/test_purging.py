"""Spans reach every nested fit that takes them, and every nested fold is purged."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor, VotingClassifier, VotingRegressor
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators

from fastens import BaggingRegressor, PurgedKFold, Spans, StackingRegressor, cross_validate
from fastens._data.door import make_dataset
from fastens.learners.any_learner import AnyLearner
from fastens.resampling.plan import Draw

# A panel stored asset by asset, so that any unpurged fold leaks. Every column tells the time.
HORIZON = 3
TIMES = np.tile(np.arange(60), 3)
X, SPANS = np.column_stack([TIMES, TIMES]).astype(float), Spans(TIMES, TIMES + HORIZON)
Y = np.random.default_rng(0).permutation(len(X)) % 2
WEIGHTS = 1.0 + TIMES % 4
FITS, LEAKS = [], []


class Spy(BaseEstimator):
    def __init__(self, setting=0):
        self.setting = setting

    def fit(self, X, y, sample_weight=None, spans=None):
        self.times_ = np.asarray(X)[:, 0]
        FITS.append((self.times_, sample_weight, spans))
        self.classes_, self.coef_ = np.unique(y), np.ones(np.shape(X)[1])
        self.n_features_in_ = np.shape(X)[1]
        return self

    def predict(self, X):
        times = np.asarray(X)[:, 0]
        in_sample = np.array_equal(times, self.times_)  # As in a chain; nobody is scored on it.
        if not in_sample and (abs(times[:, None] - self.times_) <= HORIZON).any():
            LEAKS.append(times)
        return (times % 2).astype(int)


class SpyClassifier(ClassifierMixin, Spy):
    def predict_proba(self, X):
        return np.eye(2)[self.predict(X)] * 0.6 + 0.2


class SpyRegressor(RegressorMixin, Spy):
    pass


class SpyTransformer(TransformerMixin, Spy):
    def transform(self, X):
        return np.asarray(X)


@pytest.fixture(autouse=True)
def empty_logs():
    FITS.clear()
    LEAKS.clear()


def fit(estimator, weights=None, y=Y):
    return AnyLearner(estimator)(make_dataset(X, y, weights, SPANS), Draw(np.arange(len(X))))


def assert_every_fit_got_its_own_rows(weighted):
    assert FITS
    for times, weights, spans in FITS:
        assert_array_equal(spans.start, times)
        if weighted:
            assert_array_equal(weights, 1 + times % 4)


def wrap_a_spy(name, wrapper):
    regresses = "Regressor" in name or name == "IterativeImputer"
    spy = SpyRegressor() if regresses else SpyClassifier()
    arguments = {
        **dict.fromkeys(["estimator", "regressor"], spy),
        **dict.fromkeys(["estimators", "steps"], [("spy", spy)]),  # noqa: RUF024
        **dict.fromkeys(["param_grid", "param_distributions"], {"setting": [0, 1]}),  # noqa: RUF024
        "transformer_list": [("spy", SpyTransformer())],
        "transformers": [("spy", SpyTransformer(), [0])],
    }
    taken = inspect.signature(wrapper).parameters
    arguments = {key: value for key, value in arguments.items() if key in taken}
    # One random code book in eight leaves OutputCodeClassifier nothing to fit.
    seed = {"random_state": 0} if "random_state" in taken else {}
    return wrapper(**arguments, **seed) if arguments else None


WRAPPERS = {
    name: model
    for name, wrapper in all_estimators()
    if name != "FrozenEstimator" and (model := wrap_a_spy(name, wrapper)) is not None
}
# They take no metadata, or fit their part on other rows than they pass it.
CANNOT_PURGE = "AdaBoost", "IterativeImputer", "RANSAC", "SelfTraining", "Stacking"


@pytest.mark.parametrize("name", WRAPPERS)
def test_no_wrapper_scores_a_spy_on_overlapping_labels(name):
    y = np.column_stack([Y, 1 - Y]) if "Chain" in name or "MultiOutput" in name else Y
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if name.startswith(CANNOT_PURGE):
            with pytest.raises(ValueError, match=name):
                fit(WRAPPERS[name], y=y)
            return
        fit(WRAPPERS[name], y=y)
    assert not LEAKS
    assert_every_fit_got_its_own_rows(weighted=False)


NESTED = {
    "calibration": CalibratedClassifierCV(SpyClassifier(), cv=PurgedKFold(3)),
    "calibrated pipeline": CalibratedClassifierCV(make_pipeline(SpyTransformer(), SpyClassifier())),
    "calibration in a search": GridSearchCV(
        CalibratedClassifierCV(SpyClassifier(), cv=2),
        {"estimator__setting": [0, 1]},
        cv=3,
        scoring="neg_brier_score",
        error_score="raise",
    ),
    "search in a vote": VotingClassifier(
        [("search", GridSearchCV(SpyClassifier(), {"setting": [0]}, error_score="raise"))]
    ),
    "columns": make_pipeline(
        ColumnTransformer([("spy", SpyTransformer(), [0]), ("scale", StandardScaler(), [1])]),
        SpyClassifier(),
    ),
    "splitter without spans": GridSearchCV(SpyClassifier(), {"setting": [0]}, cv=KFold(9)),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", NESTED)
def test_spans_and_weights_reach_the_innermost_fit(name, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        fit(NESTED[name], WEIGHTS)
    assert not LEAKS
    transformers = [each for each in FITS if each[1] is None]
    assert len(transformers) <= len(FITS) / 2
    FITS[:] = [each for each in FITS if each[1] is not None]
    assert_every_fit_got_its_own_rows(weighted=True)


@pytest.mark.parametrize("model", [LassoCV(), RidgeCV()], ids=repr)
def test_a_default_cv_becomes_purged_folds(model):
    y = np.sin(TIMES / 5)
    by_hand = type(model)(cv=list(PurgedKFold(5).split(X, spans=SPANS))).fit(X, y)
    fitted = fit(make_pipeline(model), y=y)[-1]
    assert fitted.alpha_ == by_hand.alpha_
    scores = "mse_path_" if isinstance(model, LassoCV) else "best_score_"
    assert_allclose(getattr(fitted, scores), getattr(by_hand, scores))
    assert model.cv is None


class SpyWithoutSpans(SpyRegressor):
    def fit(self, X, y):
        return super().fit(X, y)


def test_scikit_learns_stack_is_purged_at_both_levels():
    stack = fit(sklearn.ensemble.StackingRegressor([("spy", SpyWithoutSpans())]))
    assert (len(FITS), LEAKS) == (6, [])
    assert stack.final_estimator_.cv.spans is not None


def test_a_stack_purges_a_splitter_that_knows_no_spans():
    StackingRegressor([("spy", SpyRegressor())], cv=KFold(9)).fit(X, Y, spans=SPANS)
    assert len(FITS) == 10
    assert not LEAKS


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (MLPRegressor(early_stopping=True), "MLPRegressor stops early"),
        (GridSearchCV(Ridge(), {"alpha": [1]}, cv=KFold(2, shuffle=True)), "GridSearchCV's cv"),
        (GridSearchCV(Pipeline([("m", Ridge())]), {"m": [SpyRegressor()]}), "choices of 'm'"),
        (sklearn.ensemble.BaggingRegressor(Ridge(), oob_score=True), "BaggingRegressor scores"),
    ],
)
def test_what_cannot_be_purged_is_refused_by_name(model, named):
    with pytest.raises(ValueError, match=named):
        cross_validate(model, X, Y.astype(float), spans=SPANS)


def test_calibration_refuses_a_fold_with_two_of_three_classes():
    with pytest.raises(ValueError, match=r"CalibratedClassifierCV's cv .* only \[0, 1\] of the 3"):
        fit(CalibratedClassifierCV(LogisticRegression()), y=np.where(TIMES < 4, 2, Y))


def test_automatic_early_stopping_is_switched_off():
    assert fit(HistGradientBoostingRegressor(max_iter=1)).early_stopping is False


def test_a_bag_repeats_rows_unless_every_voter_takes_weights():
    voters = [("spy", SpyRegressor()), ("neighbours", KNeighborsRegressor())]
    BaggingRegressor(VotingRegressor(voters), 1).fit(X, Y)
    BaggingRegressor(VotingRegressor(voters[:1]), 1).fit(X, Y)
    (repeated, no_weights, _), (_, counts, _) = FITS
    assert (len(repeated), no_weights, counts.sum()) == (len(X), None, len(X))


class DropsRows(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return X

    def fit_resample(self, X, y):
        return X[::2], y[::2]


def test_spans_cannot_follow_a_step_that_changes_the_rows():
    with pytest.raises(ValueError, match="Pipeline adds or drops rows before SpyClassifier"):
        fit(make_pipeline(DropsRows(), SpyClassifier()))
    assert not AnyLearner(make_pipeline(DropsRows(), LogisticRegression())).takes_weights


def test_a_t1_series_reaches_inner_fits_as_spans():
    cross_validate(SpyRegressor(), X, Y, spans=pd.Series(TIMES + HORIZON, TIMES), cv=2)
    assert_every_fit_got_its_own_rows(weighted=False)
