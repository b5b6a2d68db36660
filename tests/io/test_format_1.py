import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastens import RandomForestClassifier, RandomForestRegressor, load
from fastens.io.trees import join_trees

VERSION_1 = Path(__file__).with_name("data") / "forest_version_1.npz"
X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])


def test_version_1_still_loads():
    model = load(VERSION_1)
    rows = pd.DataFrame({"a": [-2, 0, 2, np.nan], "b": [0, 0, 0, 0]})
    assert model.predict(rows).tolist() == ["down", "flat", "up", "up"]
    assert (len(model), model.max_depth, model.class_weight) == (3, 3, {"up": 2})


def test_version_1_keeps_its_settings_grows_on_and_is_saved_again(tmp_path):
    model = load(VERSION_1)
    assert (model.max_samples, model.max_bins, model[0].max_depth) == (None, 255, 3)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    first = model[0]
    model.set_params(warm_start=True, n_estimators=4, oob_score=False)
    model.fit(X, model.classes_[np.arange(len(X)) % 3])
    assert (len(model), model[0]) == (4, first)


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
    "forest", [RandomForestRegressor(3), RandomForestClassifier(3, max_depth=2, voting="hard")]
)
def test_version_1_with_several_outputs_and_no_names(tmp_path, forest):
    rows = X.to_numpy()
    classes = getattr(forest.fit(rows, (rows > 0) * 5), "classes_", [])

    def replace_forest(header, arrays):
        task = "classification" if classes else "regression"
        header.update(task=task, n_outputs=2, feature_names=None, classes=[None] * len(classes))
        header.update(hard_votes=bool(classes), parameters={"embargo": {"nanoseconds": 10**9}})
        joined = join_trees(forest.ensemble_.trees)
        arrays.update({name: joined[name] for name in arrays.keys() & joined.keys()})
        arrays.update({f"classes_{output}": labels for output, labels in enumerate(classes)})

    (tmp_path / "model").write_bytes(edited(replace_forest))
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.predict(rows), forest.predict(rows), strict=True)
    assert loaded.embargo == pd.Timedelta(seconds=1)
    if not classes:
        with pytest.raises(ValueError, match="saved in format 1; fit the forest again"):
            loaded.predict_quantiles(rows)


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
    with pytest.raises(ValueError, match=f"as a fastens model: .*({message})"):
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


@settings(max_examples=100)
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
