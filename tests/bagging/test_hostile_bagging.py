"""Whatever they are given, bagging, folds and the data sets answer soundly or refuse clearly."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge

from fastens import (
    BaggingClassifier,
    BaggingRegressor,
    GaussianMixtureClassifier,
    Spans,
    cross_val_predict,
    cross_validate,
)
from fastens.datasets import load_ecb_panel
from tests.samples import fixed_spans, planted

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore")]

X, y = planted(60, 3)
CLEAN = {"X": X, "y": y, "sample_weight": np.linspace(1, 2, 60), "spans": fixed_spans(60, 2)}
SCALARS = [0, 1, -1, 2**63, -(2**70), 0.5, 1e-300, np.inf, np.nan, True, None, "many", [2]]


def misaligned(values):
    shifted = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    shifted[...] = values
    return shifted


def read_only(values):
    return np.broadcast_to(values, values.shape)


def in_pandas(values, backend):
    table = pd.DataFrame(values) if values.ndim == 2 else pd.Series(values)
    return table.convert_dtypes(dtype_backend=backend)


def with_cell(values, cell):
    spoilt = values.astype(float if isinstance(cell, float) else object)
    spoilt.flat[7] = cell
    return spoilt


DISGUISES = [
    misaligned,
    read_only,
    np.asfortranarray,
    np.ndarray.tolist,
    lambda values: values.repeat(2, axis=0)[::2],
    lambda values: in_pandas(values, "numpy_nullable"),
    lambda values: in_pandas(values, "pyarrow"),
]
DAMAGE = [
    *(lambda values, n=n: values[:n] for n in (0, 1, 59)),
    *(lambda values, c=c: with_cell(values, c) for c in (np.nan, np.inf, -1.0, pd.NA, "a", 2**70)),
    *(lambda values, by=by: values * by for by in (0, -(2**62), 1e-300, 1j)),
    lambda values: values[..., None, None],
    lambda values: values.T.ravel()[:, None][:, :0],
    lambda values: in_pandas(with_cell(values, np.nan), "pyarrow"),
    lambda values: 3,
    lambda values: None,
]
ODD_SPANS = [
    fixed_spans(59, 2),
    fixed_spans(60, 2**40),
    Spans(np.zeros(60, int), np.ones(60, int)),
    Spans(np.arange(60), np.r_[99, np.arange(1, 60)]),
    np.arange(60),
    None,
]


def bagged(kind, learner):
    def call(X, y, sample_weight, spans, **options):
        options = {"n_estimators": 5, "oob_score": True, "random_state": 0} | options
        model = kind(learner, **options).fit(X, y, sample_weight, spans)
        return getattr(model, "predict_proba", model.predict)(X)

    return call


def mixture(X, y, sample_weight, spans, **options):
    return GaussianMixtureClassifier(**{"random_state": 0} | options).fit(X, y).predict_proba(X)


def scores(**arguments):
    result = cross_validate(LogisticRegression(), **{"cv": 2} | arguments)
    return np.r_[result["test_score"], result["baseline_score"]]


def predictions(**arguments):
    return cross_val_predict(Ridge(), **{"cv": 2} | arguments)


BAGGING = [*BaggingRegressor().get_params().keys() - {"estimator", "verbose"}]
CALLS = {
    "trees": (bagged(BaggingClassifier, None), [*BAGGING, "voting"]),
    "regression trees": (bagged(BaggingRegressor, None), BAGGING),
    "logistic": (bagged(BaggingClassifier, LogisticRegression()), BAGGING),
    "ridge": (bagged(BaggingRegressor, Ridge()), BAGGING),
    "mixture": (mixture, ["n_components", "reg_covar", "tol", "covariance_type", "random_state"]),
    "cross_validate": (scores, ["cv", "scoring", "groups", "n_jobs"]),
    "cross_val_predict": (predictions, ["cv", "method", "groups", "n_jobs"]),
}
ARRAYS = st.sampled_from(["X", "y", "sample_weight"])


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("disguise", DISGUISES)
def test_containers_and_layouts_change_nothing(name, disguise):
    call, _ = CALLS[name]
    disguised = {key: disguise(CLEAN[key].copy()) for key in ("X", "y", "sample_weight")}
    assert_allclose(call(**CLEAN | disguised), call(**CLEAN), atol=1e-9)
    for key, values in disguised.items():
        assert_array_equal(np.asarray(values, float), CLEAN[key])


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=60)
@given(data=st.data())
def test_hostile_arguments_give_finite_answers_or_clear_errors(name, data):
    call, options = CALLS[name]
    change = st.one_of(
        st.builds(lambda key, damage: {key: damage(CLEAN[key])}, ARRAYS, st.sampled_from(DAMAGE)),
        st.builds(lambda n: {key: part[:n] for key, part in CLEAN.items()}, st.integers(0, 4)),
        st.fixed_dictionaries({"spans": st.sampled_from(ODD_SPANS)}),
        st.dictionaries(st.sampled_from(sorted(options)), st.sampled_from(SCALARS), max_size=1),
    )
    with suppress(ValueError, TypeError):
        assert np.isfinite(call(**CLEAN | data.draw(change))).all()


@pytest.mark.parametrize("horizon", [*SCALARS, np.int8(127), 6891, 6892])
def test_any_horizon_gives_a_whole_panel_or_is_refused_by_name(horizon):
    try:
        panel = load_ecb_panel(horizon)
    except (ValueError, TypeError) as error:
        assert "horizon" in str(error)
    else:
        assert len(panel.X) == len(panel.spans) > 0
        assert np.isfinite(panel.X.assign(y=panel.returns)).all(axis=None)
        assert (panel.spans.last - panel.spans.first == horizon).all()
