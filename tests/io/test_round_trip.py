import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import stats
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import fastens
from fastens import load
from fastens.io.classes import OTHER_ESTIMATORS
from fastens.io.model_file import save
from fastens.tree.shrinking import shrunk
from tests.samples import fixed_spans, planted

VALUES, CODES = planted(160, 3, n_classes=3)
X = pd.DataFrame(VALUES, columns=["a", "b", "c"])
Y = VALUES[:, 0] * VALUES[:, 1] + VALUES[:, 2]
LABELS = np.array(["down", "flat", "up"], object)[CODES]
MIXED = X.assign(a=X.a.mask(X.b > 1), c=np.array(list("xyz"))[np.digitize(X.c, [-0.5, 0.5])])
PUBLIC = [
    kind
    for kind in (getattr(fastens, name) for name in fastens.__all__)
    if isinstance(kind, type) and issubclass(kind, BaseEstimator)
]
METHODS = (
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "predict_quantiles"),
    *("transform", "apply", "partial_effects", "staged_predict", "member_predictions"),
)


def answers(model, rows):
    found = {}
    for name in METHODS:
        if hasattr(model, name):
            arguments = [[0.1, 0.5]] if name == "predict_quantiles" else []
            answer = getattr(model, name)(rows, *arguments)
            found[name] = list(answer) if hasattr(answer, "__next__") else answer
    try:
        explained = fastens.shap_values(model, rows)
    except TypeError as refusal:
        return found | {"shap": str(refusal)}
    return found | {"shap": (explained.values, explained.base_values)}


def public_attributes(model):
    return {name for name in vars(model) if name.endswith("_") and not name.startswith("_")}


@pytest.fixture
def reloaded(tmp_path):
    """Saves and loads a model, and checks that nothing that a user sees has changed."""

    def round_trip(model, rows=X, same_settings=True):
        save(model, tmp_path / "model")
        loaded = load(str(tmp_path / "model"))
        assert type(loaded) is type(model)
        assert not same_settings or repr(loaded) == repr(model)
        assert public_attributes(loaded) == public_attributes(model)
        assert_equal(answers(loaded, rows), answers(model, rows))
        assert [path.name for path in tmp_path.iterdir()] == ["model"]
        return loaded

    return round_trip


def small(kind):
    if kind is fastens.PurgedSearchCV:
        return kind(fastens.RandomForestRegressor(3), {"max_depth": [2, 3]}, cv=2)
    if "estimators" not in kind._get_param_names():
        return kind(n_estimators=4) if "n_estimators" in kind._get_param_names() else kind()
    if kind.__name__.endswith("Classifier"):
        members = fastens.RandomForestClassifier(3), LogisticRegression()
    else:
        members = fastens.GradientBoostingRegressor(3), make_pipeline(StandardScaler(), RidgeCV())
    return kind(list(zip("ab", members, strict=True)), cv=2)


@pytest.mark.parametrize("with_spans", [False, True])
@pytest.mark.parametrize("kind", PUBLIC, ids=lambda kind: kind.__name__)
@pytest.mark.thorough
def test_every_public_estimator_comes_back_the_same(tmp_path, reloaded, kind, with_spans):
    model = small(kind)
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model")
    takes_spans = with_spans and "spans" in kind.fit.__wrapped__.__code__.co_varnames
    y = np.where(Y > 0, "up", "down") if is_classifier(model) else Y
    model.fit(X, y, **({"spans": fixed_spans(len(X), 3)} if takes_spans else {}))
    loaded = reloaded(model)
    assert vars(loaded).keys() >= vars(model).keys()
    assert loaded.score(X, y) == model.score(X, y)
    assert_equal(answers(pickle.loads(pickle.dumps(loaded)), X), answers(model, X))
    assert_equal(
        getattr(loaded, "feature_importances_", 0), getattr(model, "feature_importances_", 0)
    )
    with pytest.raises(ValueError, match=r"(?s)feature names|another order"):
        loaded.predict(X[["b", "a", "c"]])


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (fastens.RandomForestClassifier(9, class_weight={0: 2.0}, voting="hard"), X, CODES),
        (fastens.RandomForestClassifier(3, embargo=datetime.timedelta(days=2)), X, LABELS),
        (fastens.RandomForestClassifier(3, class_weight=[{0: 1}, {1: 2}]), X, np.c_[CODES, Y > 0]),
        (fastens.RandomForestClassifier(3, max_depth=np.int64(2)), X, np.array(["only"] * len(X))),
        (fastens.RandomForestClassifier(3), X, CODES.astype("datetime64[D]")),
        (fastens.RandomForestClassifier(3), X, LABELS.astype(str).astype("T")),
        (fastens.RandomForestRegressor(30, oob_score=True, min_samples_leaf=4), X, np.c_[Y, -Y]),
        (fastens.RandomForestRegressor(3, max_depth=3, monotonic_cst={"b": 1}), MIXED, Y),
        (fastens.BaggingRegressor(n_estimators=4, max_features=2), MIXED, Y),
        (fastens.BaggingRegressor(Ridge(), 4, bootstrap_features=True), VALUES, Y),
        (fastens.BaggingClassifier(LogisticRegression(), 9, max_samples=2), VALUES, LABELS),
        (fastens.BaggingClassifier(LogisticRegression(class_weight={"up": 3}), 2), X, LABELS),
        (fastens.BaggingClassifier(fastens.GaussianMixtureClassifier(), 2), X, LABELS),
        (fastens.AdaBoostClassifier(LogisticRegression(), 3), X, LABELS),
        (fastens.AdaBoostRegressor(n_estimators=3, voting="uniform"), MIXED, Y),
        (fastens.GradientBoostingClassifier(3, min_samples_leaf=5), MIXED, LABELS),
        (fastens.GradientBoostingRegressor(3, loss="poisson"), MIXED, CODES),
        (fastens.GradientBoostingRegressor(3, cv=KFold(2)), X, np.zeros(len(X))),
        (fastens.WeightedAverageRegressor(cv=2), MIXED, Y),
        (fastens.WeightedAverageClassifier(cv=2), MIXED, LABELS),
        (fastens.GAMBoostRegressor(3, cv=fastens.PurgedKFold(2, embargo=1)), X, Y),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.thorough
def test_options_labels_and_categories_come_back(reloaded, model, rows, y):
    purged = isinstance(getattr(model, "cv", None), fastens.PurgedKFold)
    model.fit(rows, y, **({"spans": fixed_spans(len(X), 2)} if purged else {}))
    loaded = reloaded(model, rows)
    assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)


def test_a_shrunk_forest_keeps_the_quantiles_of_its_targets(reloaded):
    forest = fastens.RandomForestRegressor(3).fit(X, Y)
    expected = forest.predict_quantiles(X)
    for member in forest:
        member.structure_ = shrunk(member.structure_, 0.5)
    assert_array_equal(reloaded(forest).predict_quantiles(X), expected)


def test_column_names_and_levels_of_any_plain_type_come_back(reloaded):
    days = pd.to_datetime(CODES, unit="D", utc=True).tz_convert("Asia/Tokyo")
    levels = pd.cut(X.b, 4), days, days.date, days.tz_localize(None).to_period("D"), CODES / 2
    levels += (pd.to_timedelta(CODES, "D"), [Decimal(int(c)) for c in CODES], CODES > 0)
    frame = pd.DataFrame({("x", i): pd.Categorical(each) for i, each in enumerate(levels)})
    model = fastens.RandomForestRegressor(5, max_features=1).fit(frame, CODES + X.b)
    with pytest.raises(ValueError, match="another order"):
        reloaded(model, frame).predict(frame.iloc[:, ::-1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(OTHER_ESTIMATORS.keys() - {"sklearn.GaussianMixture"}))
def test_every_listed_scikit_learn_member_comes_back(reloaded, name):
    kind = OTHER_ESTIMATORS[name]
    if name == "sklearn.Pipeline":
        member = make_pipeline(SimpleImputer(add_indicator=True), "passthrough", Ridge())
        member.set_output(transform="pandas")
    elif kind is FrozenEstimator:
        member = FrozenEstimator(Ridge().fit(X, Y))
    else:
        member = kind() if hasattr(kind, "predict") else make_pipeline(kind(), DummyRegressor())
        member = make_pipeline(kind(), Ridge()) if name.endswith(("Scaler", "Imputer")) else member
    rows = (X.mask(X > 1) if "Imputer" in repr(member) else X).astype(np.float32)
    if is_classifier(member):
        model, y = fastens.StackingClassifier, LABELS
    else:
        model, y = fastens.WeightedAverageRegressor, np.exp(Y / 4)
    reloaded(model([("member", member)], cv=2).fit(rows, y), rows)


def test_nested_and_prefit_members_stay_shared(reloaded):
    inner = fastens.StackingRegressor([("tree", fastens.DecisionTreeRegressor())], cv=2).fit(X, Y)
    members = [("stack", inner), ("gone", "drop"), ("line", Ridge().fit(X, Y))]
    loaded = reloaded(fastens.WeightedAverageRegressor(members, cv="prefit").fit(X, Y))
    assert loaded.named_estimators_.stack is loaded.estimators_[0] is loaded.estimators[0][1]


def test_a_search_keeps_its_results_and_marks_what_only_fitting_reads(reloaded):
    options = {"n_iter": 3, "cv": 2, "scoring": make_scorer(r2_score), "random_state": 0}
    search = fastens.PurgedSearchCV(Ridge(), {"alpha": stats.loguniform(1, 9)}, **options).fit(X, Y)
    loaded = reloaded(search, same_settings=False)
    pd.testing.assert_frame_equal(*(pd.DataFrame(each.cv_results_) for each in (loaded, search)))
    assert loaded.best_params_ == search.best_params_
    with pytest.raises(ValueError, match="not saved"):
        loaded.score(X, Y)


@pytest.mark.parametrize("kind", [fastens.RandomForestRegressor, fastens.BaggingRegressor])
def test_a_loaded_ensemble_grows_on_and_refits_as_the_original_would(reloaded, kind):
    model = kind(n_estimators=2, warm_start=True, random_state=0).fit(X, Y)
    both = model, reloaded(model)
    assert_equal(*(answers(each.set_params(n_estimators=4).fit(X, Y), X) for each in both))
    assert not hasattr(both[1], "estimators_samples_")
    assert_equal(*(answers(clone(each).fit(X, Y), X) for each in both))


def test_edits_after_the_fit_are_saved_as_they_act(reloaded):
    forest = fastens.RandomForestClassifier(4, min_samples_leaf=9).fit(X, CODES)
    forest.estimators_ = [forest[2], fastens.DecisionTreeClassifier(max_depth=2).fit(X, CODES)]
    reloaded(forest.set_params(voting="hard", ccp_alpha=1.0))
    bagged = fastens.BaggingClassifier(DummyClassifier(), 3, max_features=2).fit(X, CODES)
    del bagged.estimators_[0]
    reloaded(bagged.set_params(estimator=None))


def test_anything_else_is_refused_by_name_before_the_file_is_touched(tmp_path):
    class Mine(fastens.RandomForestRegressor):
        pass

    path = tmp_path / "model"
    path.write_text("earlier")
    with pytest.raises(
        TypeError, match=r"BaggingRegressor: estimator\.steps holds a SVR of sklearn"
    ):
        fastens.BaggingRegressor(make_pipeline(StandardScaler(), SVR()), 2).fit(X, Y).save(path)
    with pytest.raises(TypeError, match="Mine"):
        Mine(1).fit(X, Y).save(path)
    broken = fastens.AdaBoostRegressor(n_estimators=3).fit(X, Y)
    broken.estimator_weights_ = broken.estimator_weights_[:1]
    with pytest.raises(ValueError, match=r"cannot save .* estimator_weights_"):
        broken.save(path)
    broken.notes = []
    broken.notes.append(broken.notes)
    with pytest.raises(ValueError, match="nested deeper than the limit"):
        broken.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
