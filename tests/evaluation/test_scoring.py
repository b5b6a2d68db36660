import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from fastens import (
    PurgedKFold,
    Spans,
    audit,
    compare_ensembles,
    cross_validate,
    permutation_importance,
)
from fastens.evaluation.ranks import DatedRanks, area_under_roc
from fastens.evaluation.search import PurgedSearchCV

rng = np.random.default_rng(0)
DAYS = np.arange(240) // 8
SPANS = Spans(DAYS, DAYS + 1)
X = rng.normal(size=(240, 2))
Y = X[:, 0] + rng.normal(size=240)
WEIGHTS = rng.uniform(0.5, 2, 240)
TRAIN, TEST = np.arange(120), np.arange(120, 240)


def scikit_learns(name, model, y, **weights):
    """None where the metric does not suit the task."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return metrics.get_scorer(name)(model, X[TEST], y[TEST], **weights)
        except (AttributeError, TypeError, ValueError):
            return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LogisticRegression(), (Y > 0) + 1),  # The positive label, 1, is the first class.
        (GaussianNB(), np.array(list("abcd"))[np.digitize(Y, [-1, 0, 1])]),
        (Ridge(), Y + 10),
    ],
)
def test_every_metric_equals_scikit_learns(model, y):
    fitted, weights = model.fit(X[TRAIN], y[TRAIN], WEIGHTS[TRAIN]), WEIGHTS[TEST]
    expected = {
        name: score
        for name in metrics.get_scorer_names()
        if (score := scikit_learns(name, fitted, y, sample_weight=weights)) is not None
        and not (hasattr(model, "alpha") and not name.startswith(("neg_", "r2", "d2", "explained")))
    }
    assert len(expected) > 10
    result = cross_validate(
        model, X, y, cv=[(TRAIN, TEST)], sample_weight=WEIGHTS, scoring=list(expected)
    )
    assert_allclose([result[f"test_{name}"][0] for name in expected], list(expected.values()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("lacking", ["training", "test"])
def test_every_metric_copes_with_a_lacking_class(lacking, n_classes):
    y = np.digitize(Y, [0] if n_classes == 2 else [-1, 0, 1])
    whole = LogisticRegression().fit(X, y)
    names = [
        name for name in metrics.get_scorer_names() if scikit_learns(name, whole, y) is not None
    ]
    fold = (TRAIN[y[TRAIN] != 1], TEST) if lacking == "training" else (TRAIN, TEST[y[TEST] != 1])
    result = cross_validate(LogisticRegression(), X, y, cv=[fold], scoring=names)
    undefined = {name for name in names if np.isnan(result[f"test_{name}"][0])}
    assert all("roc_auc" in name or "likelihood" in name for name in undefined)
    assert not undefined or n_classes == 2


def test_scores_with_a_lacking_class_are_those_of_the_padded_probabilities():
    y = np.digitize(Y, [-1, 0, 1])
    train, test = TRAIN[y[TRAIN] != 1], TEST[y[TEST] != 2]  # Three classes each, not the same.
    shares = np.insert(GaussianNB().fit(X[train], y[train]).predict_proba(X[test]), 1, 0, axis=1)
    expected = {
        "roc_auc_ovr": np.mean(
            [metrics.roc_auc_score(y[test] == k, shares[:, k]) for k in (0, 1, 3)]
        ),
        "neg_brier_score": -((shares - np.eye(4)[y[test]]) ** 2).sum(axis=1).mean(),
    }
    result = cross_validate(GaussianNB(), X, y, cv=[(train, test)], scoring=list(expected))
    assert_allclose([result[f"test_{name}"][0] for name in expected], list(expected.values()))
    ranked = cross_validate(RidgeClassifier(), X, y, cv=[(train, test)], scoring="top_k_accuracy")
    assert 0.3 < ranked["test_score"][0] <= np.mean(y[test] != 1)


def test_an_audit_averages_the_folds_on_which_a_metric_has_a_value():
    y = (Y > 0) & (DAYS >= 10)
    shared = {"cv": 3, "spans": SPANS, "scoring": "roc_auc"}
    result, folds = (
        audit(GaussianNB(), X, y, **shared),
        cross_validate(GaussianNB(), X, y, **shared),
    )
    assert result.scores["purged_kfold"] == pytest.approx(folds["test_score"][1:].mean())
    assert "2 of 3 folds" in result.notes["purged_kfold"]


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3, st.integers(1, 3)), min_size=2, max_size=40))
def test_ranks_equal_scipys_with_weights_as_repeats(rows):
    date, y, predicted, weights = np.array(rows).T
    expected = []
    for day in np.unique(date):
        a, b = (np.repeat(column[date == day], weights[date == day]) for column in (y, predicted))
        expected.append(np.nan if np.ptp(a) == 0 else 0 if np.ptp(b) == 0 else spearmanr(a, b)[0])
    assert_allclose(DatedRanks(y, date, weights).correlations(predicted), expected, atol=1e-12)
    if (y > 1).any() and (y <= 1).any():
        area = metrics.roc_auc_score(y > 1, predicted, sample_weight=weights)
        assert area_under_roc(y > 1, predicted, weights) == pytest.approx(area)


@pytest.mark.parametrize(
    ("model", "y", "confidence"),
    [
        (Ridge(), Y, lambda model, X: model.predict(X)),
        (
            GaussianNB(),
            np.where(Y > 0, "up", "down"),
            lambda model, X: model.predict_proba(X)[:, 1],
        ),
        (RidgeClassifier(), Y > 0, lambda model, X: model.decision_function(X)),
    ],
)
def test_rank_ic_is_the_mean_spearman_correlation_within_dates(model, y, confidence):
    order = rng.permutation(240)
    result = cross_validate(model, X[order], y[order], cv=2, spans=SPANS[order], scoring="rank_ic")
    for fold, (train, test) in enumerate(PurgedKFold(2).split(X, spans=SPANS)):
        predicted = confidence(model.fit(X[train], y[train]), X[test])
        table = pd.DataFrame({"y": pd.factorize(y[test], sort=True)[0], "predicted": predicted})
        by_date = table.groupby(DAYS[test]).corr("spearman").xs("y", level=1)["predicted"]
        assert result["test_score"][fold] == pytest.approx(by_date.mean())
    assert (result["baseline_score"] == 0).all()


def test_rank_ic_refuses_names_whose_order_is_unknown():
    y = pd.qcut(Y, 3, labels=["low", "mid", "high"])
    with pytest.raises(ValueError, match="order of y's classes, but they are names such as 'high'"):
        cross_validate(GaussianNB(), X, y, cv=2, spans=SPANS, scoring="rank_ic")
    with pytest.raises(ValueError, match=r"y holds intervals .* labels=False"):
        cross_validate(GaussianNB(), X, pd.qcut(Y, 3), cv=2, spans=SPANS)


PANEL = pd.DataFrame(
    {"x": X[:, 0], "side": pd.Categorical(np.where(X[:, 1] > 0, "b", "s"))},
    pd.MultiIndex.from_product([pd.date_range("2020", periods=30), list("abcdefgh")]),
)
RETURNS = pd.Series(Y, PANEL.index, name="return")
LINE = make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge())


def by_date(y, predicted):
    assert y.name == "return"
    table = pd.DataFrame({"y": y, "predicted": predicted})
    return table.groupby(level=0).rank().corr().iloc[0, 1]


def with_frames(model, X, y):
    assert X.index.equals(y.index)
    assert X["side"].dtype == PANEL["side"].dtype
    return by_date(y, model.predict(X))


@pytest.mark.parametrize("scoring", [metrics.make_scorer(by_date), with_frames])
def test_scorers_get_names_categories_and_the_index_in_every_study(scoring):
    def scores(scoring):
        shared = {"spans": SPANS, "scoring": scoring}
        inputs = LINE, PANEL, RETURNS
        return [
            cross_validate(*inputs, cv=2, **shared)["test_score"].mean(),
            audit(*inputs, cv=2, **shared).scores["purged_kfold"],
            *permutation_importance(*inputs, cv=2, random_state=0, **shared).importances_mean,
            PurgedSearchCV(LINE, {}, cv=2, scoring=scoring)
            .fit(PANEL, RETURNS, spans=SPANS)
            .best_score_,
            compare_ensembles(
                {"a": LINE}, PANEL, RETURNS, methods=[], final_estimators=[], **shared
            ).score["a"],
        ]

    assert_allclose(scores(scoring), scores("rank_ic"), atol=1e-12)


@pytest.mark.parametrize(("features", "y"), [(PANEL[["x"]], Y), (X[:, :1], RETURNS.swaplevel())])
def test_rank_ic_reads_dates_from_an_index(features, y):
    shared = {"cv": [(TRAIN, TEST)], "scoring": "rank_ic"}
    expected = cross_validate(Ridge(), X[:, :1], Y, spans=SPANS, **shared)["test_score"]
    assert_allclose(cross_validate(Ridge(), features, y, **shared)["test_score"], expected)


@pytest.mark.parametrize(
    "wrap", [partial(RFE, n_features_to_select=2), partial(RFECV, min_features_to_select=2)]
)
def test_a_wrapper_is_scored_with_weights_as_its_estimator_is(wrap):
    wrapped, alone = (
        cross_validate(model, X, Y > 0, cv=2, sample_weight=WEIGHTS)["test_score"]
        for model in (wrap(LogisticRegression()), LogisticRegression())
    )
    assert_allclose(wrapped, alone)


def test_weights_can_go_to_the_fit_alone():
    def unweighted(model, X, y):
        return model.score(X, y)

    weights = WEIGHTS * (np.arange(240) % 5 > 0)
    expected = Ridge().fit(X[TRAIN], Y[TRAIN], weights[TRAIN]).score(X[TEST], Y[TEST])
    shared = {"cv": [(TRAIN, TEST)], "sample_weight": weights}
    assert_allclose(
        cross_validate(Ridge(), X, Y, weighted_scores=False, **shared)["test_score"], expected
    )
    kept = TEST[weights[TEST] > 0]
    expected = Ridge().fit(X[TRAIN], Y[TRAIN], weights[TRAIN]).score(X[kept], Y[kept])
    assert_allclose(
        cross_validate(Ridge(), X, Y, scoring=unweighted, **shared)["test_score"], expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scoring": "rank_ic"}, "needs each row's date"),
        ({"scoring": "rank_ic", "spans": Spans(range(240), range(240))}, "no two rows share"),
        ({"scoring": metrics.r2_score}, "wrap it in make_scorer"),
        ({"scoring": []}, "names no metric"),
    ],
)
def test_bad_scoring_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(Ridge(), X, Y, **options)
