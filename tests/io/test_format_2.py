import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastens import load
from fastens.io import archive, reading
from tests.io.fixtures import DATA, answers
from tests.io.fuzzing import fuzz, parts_of, places, write

FOLDER = DATA / "version_2"
RECORDED = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_version_2_still_gives_its_answers(name):
    found = answers(load(FOLDER / f"{name}.npz"))
    assert found.keys() == RECORDED[name].keys()
    for key, expected in RECORDED[name].items():
        assert_allclose(found[key], expected, rtol=1e-10, atol=1e-12)  # CPUs round differently.


def refusal(path):
    with pytest.raises(ValueError, match="cannot load") as caught:
        load(path)
    return str(caught.value).partition("as a fastens model: ")[2]


@pytest.mark.parametrize(
    ("name", "key", "node", "cause"),
    [
        ("forest", "n_features_in_", 2**40, "n_features_in_"),
        ("forest", "n_outputs_", 2, "values"),
        ("forest", "n_classes", [2], "variances"),
        ("forest", "categories_", {"dict": [2, {"index": [0]}]}, "levels"),
        ("forest", "_seed", "x", "seed"),
        ("curves", "n_cells", 200, "changes"),
        ("booster", "columns", [0, 1, 2, 0, 1, 3], "columns"),
        ("booster", "n_estimators_", 1, "n_estimators_"),
        ("long_booster", "vectors", [[], []], "vectors"),
        ("long_booster", "vectors", [{"array": [t, [1], "C"]} for t in ("<f8", "<i8")], "vectors"),
        ("average", "_methods", ["save", "predict", "predict"], "methods"),
        ("average", "cv", {"object": ["os.system", {}, {}]}, "not a class that this release loads"),
        ("average", "cv", {"eval": ["1"]}, "unknown kind"),
        ("average", "cv", {"object": ["sklearn.Pipeline", {"memory": "."}, {}]}, "'memory'"),
        ("average", "cv", {"object": ["sklearn.Ridge", {}, {"predict": 1}]}, "Ridge.predict"),
        ("average", "cv", {"object": ["LinePath", {}, {"__class__": 1}]}, "__class__"),
        ("average", "cv", {"array": ["|O", [1], "C"]}, "array"),
        ("average", "cv", {"array": ["<f8", [10**12], "C"]}, "shape"),
        ("average", "cv", {"array": ["<f8", [10**12, 0], "C"]}, "shape"),
        ("average", "cv", {"range": [0, 10**15, 1]}, "range"),
        ("average", "cv", {"same": 10**6}, "same"),
        ("average", "cv", json.loads("[" * 101 + "]" * 101), "nested deeper"),
    ],
)
def test_an_inconsistent_file_is_refused_with_the_cause(tmp_path, name, key, node, cause):
    header, data = parts_of(FOLDER / f"{name}.npz")
    next(owner for owner, own in places(header) if own == key)[key] = node
    write(tmp_path / "model", header, data)
    assert cause in refusal(tmp_path / "model")


@pytest.mark.parametrize(("copies", "cause"), [(1, "nested deeper"), (9, "parts")])
def test_shared_objects_count_wherever_they_are_used(tmp_path, copies, cause):
    header, _ = parts_of(FOLDER / "forest.npz")
    chain = [
        {"object": ["sklearn.Ridge", {"alpha": [{"same": i}] * copies}, {}]} for i in range(60)
    ]
    header["model"] = [{"object": ["sklearn.Ridge", {}, {}]}, *chain]
    write(tmp_path / "model", header, np.empty(0, np.uint8))
    assert cause in refusal(tmp_path / "model")


def test_sizes_are_refused_before_anything_is_allocated(tmp_path, monkeypatch):
    path, entry = tmp_path / "model", io.BytesIO()
    claim = {"descr": "|u1", "fortran_order": False, "shape": (2**50,)}
    np.lib.format.write_array_header_1_0(entry, claim)
    for method, cause in (zipfile.ZIP_STORED, "shape"), (zipfile.ZIP_DEFLATED, "compressed"):
        with zipfile.ZipFile(path, "w", method) as file:
            file.writestr("header.npy", entry.getvalue())
        assert cause in refusal(path)
    monkeypatch.setattr(reading, "MAX_SAVED_TREES", 5)
    assert "limit of 5 trees" in refusal(FOLDER / "booster.npz")
    monkeypatch.setattr(archive, "MAX_HEADER_BYTES", 100)
    assert "limit of 100 bytes" in refusal(FOLDER / "booster.npz")


def test_altered_files_are_refused_or_safe_to_use(tmp_path):
    assert 30 < fuzz(tmp_path, range(300)) < 270


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads its memory from /proc")
def test_many_altered_files_under_caps_on_memory_and_time():
    command = [sys.executable, "-m", "tests.io.fuzzing", "5000"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
