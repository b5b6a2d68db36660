import io
import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastens import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor, load

VERSION_1 = Path(__file__).with_name("data") / "forest_version_1.npz"
X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
Z = (X.a * X.b).to_numpy()
CODES = np.digitize(Z, [-0.3, 0.3])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RandomForestClassifier(class_weight={0: 2.0}, oob_score=True, voting="hard"), CODES),
        (
            RandomForestClassifier(embargo=timedelta(days=2)),
            np.array(["x", "y", "z"], object)[CODES],
        ),
        (RandomForestClassifier(class_weight="balanced_subsample", criterion="entropy"), Z > 0),
        (RandomForestClassifier(class_weight=[{0: 1}, {1: 2}]), np.c_[CODES, Z > 0]),
        (RandomForestClassifier(max_depth=np.int64(2)), np.array(["only"] * len(X))),
        (RandomForestClassifier(), CODES.astype("datetime64[D]")),
        (RandomForestRegressor(max_features=1, max_samples=1.0), Z),
        (RandomForestRegressor(), np.c_[Z, -Z]),
    ],
)
def test_a_saved_forest_comes_back_the_same(tmp_path, model, y):
    model.set_params(n_estimators=3, min_samples_leaf=2).fit(X, y).save(tmp_path / "model")
    loaded = load(str(tmp_path / "model"))
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert_array_equal(loaded[0].tree_.impurity, model[0].tree_.impurity)
    assert loaded.feature_names_in_.tolist() == ["a", "b"]
    assert getattr(loaded, "oob_score_", None) == getattr(model, "oob_score_", None)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_loaded_forest_grows_on_as_the_original_would(tmp_path):
    model = RandomForestRegressor(2, warm_start=True).fit(X, Z)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(
        *(m.set_params(n_estimators=4).fit(X, Z).predict(X) for m in (model, loaded))
    )
    assert not hasattr(loaded, "estimators_samples_")


def test_version_1_still_loads():
    model = load(VERSION_1)
    rows = pd.DataFrame({"a": [-2, 0, 2, np.nan], "b": [0, 0, 0, 0]})
    assert model.predict(rows).tolist() == ["down", "flat", "up", "up"]
    assert (len(model), model.max_depth, model.class_weight) == (3, 3, {"up": 2})


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    def full_disk(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    (tmp_path / "model").write_text("earlier")
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        load(VERSION_1).save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def edited(edit):
    with np.load(VERSION_1) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    edit(header, arrays)
    file = io.BytesIO()
    np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return file.getvalue()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, _: header.update(version=3), "upgrade fastens"),
        (lambda header, _: header.update(format="other"), "format"),
        (lambda header, _: header.update(n_features=3), "feature_names"),
        (lambda header, _: header["classes"][0].pop(), "pure|values"),
        (lambda header, _: header.pop("seed"), "lacks 'seed'"),
        (lambda _, arrays: arrays["features"].fill(2), "features"),
        (lambda _, arrays: arrays["links"].fill(0), "links"),
        (lambda _, arrays: arrays["thresholds"].fill(np.nan), "thresholds"),
        (lambda _, arrays: arrays["values"].fill(0), "values"),
        (lambda _, arrays: arrays.update(pure=arrays["pure"].astype(object)), "pickle"),
    ],
)
def test_an_inconsistent_file_is_refused_with_the_cause(tmp_path, edit, message):
    (tmp_path / "model").write_bytes(edited(edit))
    with pytest.raises(ValueError, match=f"as a fastens forest: .*({message})"):
        load(tmp_path / "model")


@given(st.integers(0, VERSION_1.stat().st_size - 1), st.integers(1, 255))
def test_a_damaged_file_is_refused_or_unharmed(tmp_path, position, flip):
    content, path = bytearray(VERSION_1.read_bytes()), tmp_path / "model"
    path.write_bytes(content[:position])
    with pytest.raises(ValueError, match="cannot load"):
        load(path)
    content[position] ^= flip
    path.write_bytes(content)
    try:
        loaded = load(path)
    except ValueError:
        return
    assert_array_equal(loaded.predict_proba(X), load(VERSION_1).predict_proba(X))


@settings(max_examples=200)
@given(st.data())
def test_altered_numbers_are_refused_or_give_probabilities(tmp_path, data):
    def alter(_, arrays):
        name = data.draw(st.sampled_from([name for name in arrays if arrays[name].size]))
        dtype = data.draw(st.sampled_from([arrays[name].dtype, np.int64, np.uint64, ">i2", float]))
        with np.errstate(all="ignore"):
            array = arrays[name] = arrays[name].astype(dtype)
            value = data.draw(st.integers(-20, 20) | st.sampled_from([2**31, 2**62, -(2**63)]))
            array.flat[data.draw(st.integers(0, array.size - 1))] = np.array(value).astype(dtype)

    (tmp_path / "model").write_bytes(edited(alter))
    try:
        loaded = load(tmp_path / "model")
    except ValueError:
        return
    assert np.allclose(loaded.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(loaded.feature_importances_).all()


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_categories_constraints_and_string_labels_come_back(tmp_path, kind):
    frame = pd.DataFrame(
        {
            ("a", 1): X.a.mask(X.b > 1).mask(X.b < -1, np.inf),
            ("b", 2): pd.cut(X.b, 4),
            ("c", 3): np.array(["x", "y", None])[CODES],
            ("d", 4): pd.Categorical(pd.to_datetime(CODES[::-1], unit="D", utc=True)),
        }
    )
    y = np.array(["down", "up"], np.dtypes.StringDType())[(Z > 0) * 1]
    model = kind(3, monotonic_cst={("a", 1): 1}).fit(frame, y)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (type(loaded), loaded.get_params()) == (kind, model.get_params())
    assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    with pytest.raises(ValueError, match="another order"):
        loaded.predict(frame.iloc[:, ::-1])
