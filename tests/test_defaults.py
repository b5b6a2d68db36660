"""With spans, every family's defaults follow the data."""

import numpy as np
import pandas as pd
import pytest

import fastens
from tests.markets import fresh_rows, market, skill

pytestmark = pytest.mark.thorough

EXTRA = pytest.param("ExtraTrees", marks=pytest.mark.slow)  # It compiles a grower of its own.
SIZED = ["RandomForest", EXTRA, "Bagging", "GradientBoosting"]
FAMILIES = [*SIZED, "WeightedAverage"]
MAIN = ["RandomForest", "GradientBoosting", "WeightedAverage"]


def regressor(family, **settings):
    return getattr(fastens, f"{family}Regressor")(**{"random_state": 0} | settings)


def classifier(family, **settings):
    return getattr(fastens, f"{family}Classifier")(**{"random_state": 0} | settings)


@pytest.mark.parametrize("family", FAMILIES)
def test_without_signal_predictions_stay_near_the_base_rate(family):
    """Chance can make any one history look foreseeable, so the median of five is judged."""
    X_new, strays = fresh_rows()[0][:500], []
    for seed in range(5):
        X, y, spans = market(800, seed=seed)
        numbers = regressor(family).fit(X, y, spans=spans).predict(X_new)
        shares = classifier(family).fit(X, y > 3, spans=spans).predict_proba(X_new)[:, 1]
        strays.append(
            [np.abs(numbers - y.mean()).max() / y.std(), np.abs(shares - np.mean(y > 3)).max()]
        )
    assert (np.median(strays, axis=0) < [0.1, 0.05]).all()


@pytest.mark.parametrize("family", SIZED)
def test_a_wide_panel_gets_far_larger_bags_than_its_uniqueness(family):
    X, y, spans = market(60, 150, horizon=5, strength=0.3)
    model = regressor(family).fit(X, y, spans=spans)
    assert model.bag_rule_ == "held-out blocks"
    assert model.max_samples_ > 20 * spans.uniqueness().sum()
    X_new, y_new = fresh_rows(5, 0.3)
    small = regressor(family, max_samples=2 * int(spans.uniqueness().sum()))
    if family == "GradientBoosting":
        small.set_params(min_samples_leaf=3)
    skills = [
        skill(m.predict(X_new), y_new, y.mean()) for m in (model, small.fit(X, y, spans=spans))
    ]
    assert skills[0] > max(skills[1] + 0.03, 0.2)


@pytest.mark.parametrize("family", MAIN)
def test_probabilities_of_several_classes_are_calibrated(family):
    X, y, spans = market(300, 20, horizon=5, strength=0.3)
    X_new, y_new = fresh_rows(5, 0.3)
    model = classifier(family).fit(X, np.digitize(y, [-1, 3]), spans=spans)
    shares = model.predict_proba(X_new).ravel()
    happened = (np.digitize(y_new, [-1, 3])[:, None] == np.arange(3)).ravel()
    for rows in np.array_split(np.argsort(shares), 5):
        assert shares[rows].mean() == pytest.approx(happened[rows].mean(), abs=0.06)


@pytest.mark.parametrize("family", SIZED)
def test_without_spans_all_rows_are_used(family):
    X, y, _ = market(200)
    auto, full = (
        regressor(family, n_estimators=5, max_samples=s).fit(X, y) for s in ("auto", None)
    )
    assert (auto.max_samples_, auto.bag_rule_, auto.shrinkage_) == (200, "all rows", 1)
    assert np.array_equal(auto.predict(X), full.predict(X))


@pytest.mark.parametrize("family", SIZED)
def test_too_little_history_falls_back_to_uniqueness(family):
    X, y, spans = market(30, horizon=4)
    model = regressor(family).fit(X, y, spans=spans)
    assert (model.bag_rule_, model.max_samples_) == ("uniqueness", int(spans.uniqueness().sum()))


def test_an_average_with_too_little_history_weighs_its_members_equally():
    X, y, spans = market(60, horizon=50)
    assert regressor("WeightedAverage").fit(X, y, spans=spans).weights_ == pytest.approx(
        [1 / 3] * 3
    )


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_settings_under_which_no_tree_can_split_are_refused(family):
    X, y, spans = market(1_000)
    with pytest.raises(ValueError, match=r"no tree can split: bags of 48 draws .*leaf=50"):
        regressor(family, max_samples="uniqueness", min_samples_leaf=50).fit(X, y, spans=spans)


def messy_market():
    """A frame whose only signal is in a category and in a feature with gaps."""
    X, y, spans = market(200, 8, horizon=5, strength=0.5)
    frame = pd.DataFrame(X, columns=list("abcdef")).mask(
        np.random.default_rng(0).random(X.shape) < 0.1
    )
    sector = np.resize(["banks", "energy", "retail", "tech"], len(y))
    return frame.assign(sector=pd.Categorical(sector)), y + 6 * (sector == "energy"), spans


@pytest.mark.parametrize("family", MAIN)
def test_gaps_and_categories_give_the_same_bits_on_any_number_of_threads(family):
    X, y, spans = messy_market()
    weights = np.linspace(1, 2, len(y))
    one, three = (regressor(family, n_jobs=n).fit(X, y, weights, spans).predict(X) for n in (1, 3))
    assert np.array_equal(one, three)
    energy = X["sector"] == "energy"
    assert one[energy].mean() - one[~energy].mean() > 4


@pytest.mark.parametrize("family", MAIN)
def test_a_dask_frame_gives_the_same_bits(family):
    dask_frames = pytest.importorskip("dask.dataframe")
    X, y, spans = messy_market()
    lazy = classifier(family).fit(dask_frames.from_pandas(X, npartitions=3), y > 0, spans=spans)
    eager = classifier(family).fit(X, y > 0, spans=spans)
    assert np.array_equal(lazy.predict_proba(X), eager.predict_proba(X))


@pytest.mark.slow
@pytest.mark.parametrize("family", MAIN)
def test_a_cluster_gives_the_same_bits(family, client):
    import dask.array

    X, y, spans = market(200, 8, horizon=5, strength=0.5)
    with fastens.use_dask(client):
        spread = regressor(family).fit(dask.array.from_array(X, (500, 6)), y, spans=spans)
    assert np.array_equal(spread.predict(X), regressor(family).fit(X, y, spans=spans).predict(X))


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_rows_of_zero_weight_are_as_good_as_absent(family):
    X, y, spans = market(1_200, strength=0.3)
    kept = np.arange(len(y)) % 600 >= 200
    weighted = regressor(family).fit(X, np.where(kept, y, 1e6), kept.astype(float), spans)
    dropped = regressor(family).fit(X[kept], y[kept], spans=spans[kept])
    assert weighted.predict(X) == pytest.approx(dropped.predict(X))


@pytest.mark.parametrize("family", MAIN)
@pytest.mark.parametrize("unit", [2.0**-200, 2.0**200])
def test_the_unit_of_y_changes_no_choice(family, unit):
    X, y, spans = market(500, horizon=5, strength=0.3)
    plain, scaled = (regressor(family).fit(X, u * y, spans=spans).predict(X) / u for u in (1, unit))
    assert scaled == pytest.approx(plain)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_constant_target_is_predicted(family):
    X, y, spans = market(300, horizon=5)
    assert regressor(family).fit(X, 0 * y + 3, spans=spans).predict(X) == pytest.approx(3)


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_the_audit_shows_what_was_chosen(family):
    X, y, spans = market(600)
    report = fastens.audit(regressor(family, n_estimators=10), X, y, spans=spans, cv=3)
    assert report.bags.rule == "held-out blocks"
    assert f"{report.bags.size:,} draws, sized on held-out blocks" in str(report)


@pytest.mark.parametrize("family", MAIN)
def test_a_few_labels_left_open_cost_no_skill(family):
    X, y, spans = market(200, 20, horizon=5, strength=0.3)
    ends = np.where(np.arange(len(y)) % 400 == 0, np.nan, spans.end)
    X_new, y_new = fresh_rows(5, 0.3)
    closed, left_open = (
        skill(regressor(family).fit(X, y, spans=given).predict(X_new), y_new, y.mean())
        for given in (spans, fastens.Spans(spans.start, ends))
    )
    assert left_open > closed - 0.02
