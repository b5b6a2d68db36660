import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import fastens
from fastens import shap_values
from fastens.combining.ridge import AutoRidgeClassifier
from fastens.plots.shap import plot_shap_summary
from tests.naive.shap import shapley
from tests.samples import planted

VALUES, CODES = planted(200, 4, n_classes=3)
X = pd.DataFrame(VALUES + 2, pd.date_range("2020", periods=200), list("abcd"))
Y = VALUES[:, 0] * VALUES[:, 1] + VALUES[:, 2]
LABELS = np.array(["down", "flat", "up"])[CODES]
GAPS = X.mask(X > 3.2)
MIXED = GAPS.assign(c=np.array(list("xyz"))[np.digitize(X.c, [1.5, 2.5])])
FOREST, BOOSTER = fastens.RandomForestRegressor(4), fastens.GradientBoostingRegressor(5)
SCALED = make_pipeline(SimpleImputer(), StandardScaler(), Ridge())


def average(kind, *members):
    return kind([(f"m{i}", member) for i, member in enumerate(members)], cv=2)


def output_of(model, rows, scale):
    if scale in ("log-odds", "decision function"):
        return model.decision_function(rows)
    if scale == "probability":
        shares = model.predict_proba(rows)
        return np.hstack(shares) if isinstance(shares, list) else shares
    return model.predict(rows) if scale == "prediction" else np.log(model.predict(rows))


@pytest.mark.parametrize(
    ("model", "rows", "y", "scale"),
    [
        (fastens.DecisionTreeRegressor(), MIXED, Y, "prediction"),
        (fastens.DecisionTreeClassifier(), X, LABELS, "probability"),
        (FOREST, X, np.c_[Y, CODES], "prediction"),
        (fastens.ExtraTreesRegressor(3), GAPS, Y, "prediction"),
        (fastens.RandomForestClassifier(3, min_samples_leaf=3), GAPS, Y > 0, "probability"),
        (fastens.RandomForestClassifier(3, max_depth=3, voting="hard"), X, LABELS, "probability"),
        (fastens.RandomForestClassifier(3), X, np.c_[CODES, Y > 0], "probability"),
        (fastens.RandomForestClassifier(3), X, np.zeros(200, int), "probability"),
        (fastens.BaggingRegressor(None, 6, bootstrap_features=True), MIXED, Y, "prediction"),
        (fastens.BaggingRegressor(SCALED, 6, bootstrap_features=True), GAPS, Y, "prediction"),
        (
            fastens.BaggingClassifier(tree.DecisionTreeClassifier(), 20, max_samples=3),
            *(X, LABELS, "probability"),
        ),
        (fastens.AdaBoostClassifier(n_estimators=6), X, Y > 0, "decision function"),
        (fastens.AdaBoostClassifier(n_estimators=6), X, LABELS, "decision function"),
        (fastens.AdaBoostRegressor(n_estimators=4, voting="uniform"), X, Y, "prediction"),
        (BOOSTER, MIXED, Y, "prediction"),
        (clone(BOOSTER).set_params(loss="poisson"), X, CODES, "log of the prediction"),
        (clone(BOOSTER).set_params(cv=2), X, np.ones(200), "prediction"),
        (fastens.GradientBoostingClassifier(4), MIXED, LABELS, "log-odds"),
        (fastens.TreeBoostClassifier(4), GAPS, Y > 0, "log-odds"),
        (fastens.GLMBoostRegressor(), X, Y, "prediction"),
        (fastens.GAMBoostClassifier(), X, Y > 0, "log-odds"),
        (
            average(fastens.WeightedAverageRegressor, FOREST, BOOSTER, SCALED),
            *(GAPS, Y, "prediction"),
        ),
        (
            average(
                fastens.WeightedAverageClassifier,
                *(fastens.RandomForestClassifier(3), ensemble.ExtraTreesClassifier(3)),
            ),
            *(X, LABELS, "probability"),
        ),
        (fastens.WeightedAverageRegressor(cv=2), MIXED, Y, "prediction"),
        (average(fastens.WeightedAverageRegressor, FOREST, Ridge()), X, Y, "prediction"),
        (AutoRidgeClassifier(), MIXED, CODES > 0, "log-odds"),
        (AutoRidgeClassifier(), MIXED, LABELS, "log-odds"),
        (fastens.PurgedSearchCV(FOREST, {"max_depth": [1, 2]}, cv=2), X, Y, "prediction"),
        (make_pipeline(MinMaxScaler(copy=False), FOREST), X.to_numpy(), Y, "prediction"),
        (make_pipeline(StandardScaler(), LogisticRegression()), X, LABELS, "log-odds"),
        (ensemble.RandomForestRegressor(3), GAPS, np.c_[Y, CODES], "prediction"),
        (ensemble.RandomForestClassifier(3), GAPS, np.c_[CODES, Y > 0], "probability"),
    ],
)
def test_values_add_up_to_the_models_output(model, rows, y, scale):
    model, given = clone(model).fit(rows.copy(), y), rows.copy()
    result, expected = shap_values(model, given), output_of(model, rows.copy(), scale)
    assert result.scale == scale
    assert result.values.shape == (*rows.shape, *expected.shape[1:])
    assert result.base_values.shape == expected.shape
    assert_allclose(result.base_values + result.values.sum(axis=1), expected, atol=1e-11)
    assert pd.DataFrame(given).equals(pd.DataFrame(rows))


@pytest.mark.parametrize(
    "model",
    [
        fastens.RandomForestRegressor(3),
        fastens.RandomForestClassifier(3, min_samples_leaf=2),
        ensemble.RandomForestClassifier(3, class_weight="balanced"),
        ensemble.ExtraTreesRegressor(3),
    ],
)
def test_values_equal_those_of_shap(model):
    shap, rows = pytest.importorskip("shap"), GAPS.astype(np.float32)
    model.fit(rows, CODES, sample_weight=1 + np.arange(200) % 3)
    theirs = shap.TreeExplainer(getattr(model, "to_sklearn", lambda: model)())(rows[:30])
    ours = shap_values(model, rows[:30]).to_shap()
    assert_allclose(ours.values, theirs.values, atol=1e-9, rtol=0)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-9, rtol=0)
    assert ours.feature_names == list("abcd")


@pytest.mark.parametrize(
    "model", [fastens.GLMBoostRegressor(), fastens.GAMBoostClassifier(), SCALED]
)
def test_additive_models_are_measured_from_their_training_rows(model):
    rows = X.to_numpy()
    model = clone(model).fit(rows, Y > 0)
    predict = getattr(model, "decision_function", model.predict)
    values, base = shapley(
        lambda known: predict(np.where([j in known for j in range(4)], rows[5], rows)).mean(), 4
    )
    result = shap_values(model, rows[5:6])
    assert_allclose(result.values[0], values, atol=1e-12)
    assert_allclose(result.base_values, base, atol=1e-12)


def test_an_average_gives_a_linear_member_the_weighted_training_means():
    weights = np.arange(200.0)
    model = average(fastens.WeightedAverageRegressor, Ridge()).fit(X, Y, sample_weight=weights)
    assert_allclose(weights @ shap_values(model, X).values, 0, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (fastens.AdaBoostRegressor(n_estimators=2), Y, "weighted median"),
        (fastens.AdaBoostClassifier(LogisticRegression(), 2), LABELS, "not fastens trees"),
        (fastens.GaussianMixtureClassifier(), LABELS, "no exact SHAP values"),
        (fastens.BaggingRegressor(PoissonRegressor(), 2), CODES, "each member: PoissonRegressor"),
        (make_pipeline(PCA(), FOREST), Y, "PCA may mix"),
        (Ridge(), Y, "put a StandardScaler before it"),
        (
            average(
                fastens.WeightedAverageClassifier,
                *(fastens.RandomForestClassifier(2), fastens.GradientBoostingClassifier(2)),
            ),
            *(LABELS, r"probability, but the member 'm1' .* log-odds"),
        ),
    ],
)
def test_a_model_without_exact_values_is_refused_with_the_cause(model, y, cause):
    with pytest.raises(TypeError, match=f"cannot explain this {type(model).__name__}: .*{cause}"):
        shap_values(clone(model).fit(X, y), X)


def test_x_is_checked_as_for_predict():
    with pytest.raises(NotFittedError):
        shap_values(clone(FOREST), X)
    for model in FOREST, fastens.GLMBoostRegressor(), ensemble.RandomForestRegressor(2), SCALED:
        with pytest.raises(ValueError, match=r"(?s)feature names|another order"):
            shap_values(clone(model).fit(X, Y), X[list("bacd")])


def test_names_and_frames():
    result = shap_values(fastens.RandomForestClassifier(2).fit(X, LABELS), X)
    assert (result.feature_names, result.output_names) == (list("abcd"), ["down", "flat", "up"])
    expected = pd.DataFrame(result.values[:, :, 2], X.index, list("abcd"))
    pd.testing.assert_frame_equal(result.to_frame("up"), expected)
    with pytest.raises(ValueError, match="output must be one of"):
        result.to_frame()
    assert shap_values(clone(FOREST).fit(VALUES, Y), VALUES).feature_names[1] == "x1"


def test_dask_collections_give_the_same_bits_lazily():
    model = fastens.GradientBoostingClassifier(3).fit(X, LABELS)
    expected, result = shap_values(model, X), shap_values(model, dd.from_pandas(X, 3))
    assert isinstance(result.values, da.Array)
    assert_array_equal(result.values.compute(), expected.values)
    assert_array_equal(result.base_values.compute(), expected.base_values)
    pd.testing.assert_frame_equal(result.to_frame("up"), expected.to_frame("up"), check_freq=False)


@pytest.mark.slow
def test_a_cluster_gives_the_same_bits(client):
    rows = np.tile(VALUES, (25, 1))
    model = average(fastens.WeightedAverageRegressor, FOREST, SCALED).fit(VALUES, Y)
    expected = shap_values(model, rows).values
    with fastens.use_dask(client):
        assert_array_equal(shap_values(model, rows).values, expected)
    lazy = shap_values(model, da.from_array(rows, (2000, 2))).values
    assert_array_equal(client.compute(lazy).result(), expected)


def test_the_summary_ranks_features_and_draws_their_values():
    rows = MIXED.rename(columns={"c": "$c$"})
    result = shap_values(clone(FOREST).fit(rows, 9 * (rows["$c$"] == "x") + Y), rows)
    ax = plot_shap_summary(result, max_features=2, ax=Figure().subplots())
    assert [len(ax.collections), ax.get_yticklabels()[0].get_text()] == [2, r"\$c\$"]
    assert_allclose(np.sort(ax.collections[0].get_offsets()[:, 0]), np.sort(result.values[:, 2]))
