"""The file that a forest is saved in: NumPy arrays and a JSON header in a zip archive."""

import json
import os
import shutil
import uuid
from datetime import timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._checks.limits import MAX_TREE_CHANNELS
from fastens._checks.scalars import check_int
from fastens._version import __version__
from fastens.learners.learner import Ballot
from fastens.tree.storage import join_trees, require, split_trees

FORMAT, VERSION = "fastens forest", 1
_SCORES = "oob_score_", "oob_coverage_"


def write_forest(forest: Any, path: str | os.PathLike[str]) -> None:
    classes = getattr(forest, "classes_", [])
    classes = classes if isinstance(classes, list) else [classes]
    names = getattr(forest, "feature_names_in_", None)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "task": "classification" if is_classifier(forest) else "regression",
        "parameters": {name: _encode(value) for name, value in forest.get_params().items()},
        "n_features": forest.n_features_in_,
        "feature_names": None if names is None else names.tolist(),
        "n_outputs": forest.n_outputs_,
        "classes": [labels.tolist() if labels.dtype == object else None for labels in classes],
        "hard_votes": forest._committee.hard,
        "seed": forest._seed,
        "scores": {
            name: getattr(forest, name)
            for name in _SCORES
            if np.isfinite(getattr(forest, name, np.nan))
        },
    }
    arrays = join_trees([member.structure_ for member in forest.estimators_])
    arrays |= {f"classes_{i}": c for i, c in enumerate(classes) if c.dtype != object}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    _write_atomically(Path(path).resolve(), arrays)


def _write_atomically(path: Path, arrays: dict[str, Any]) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_forest(path: str | os.PathLike[str], classifier: type, regressor: type) -> Any:
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                require(archive.zip and archive.zip.testzip() is None, "checksum")
                header = json.loads(archive["header"].tobytes())
                require(header["format"] == FORMAT, "format")
                if check_int("version", header["version"], 1) > VERSION:
                    raise ValueError(
                        f"it has version {header['version']} of the format, and this release "
                        f"reads up to {VERSION}; upgrade fastens"
                    )
                kind = {"classification": classifier, "regression": regressor}[header["task"]]
                return _build(kind, header, archive)
        except Exception as error:  # Damage can make zip, NumPy and JSON raise almost anything.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"cannot load {path} as a fastens forest: {cause}") from error


def _build(kind: type, header: dict[str, Any], arrays: Any) -> Any:
    forest = kind(**{name: _decode(value) for name, value in header["parameters"].items()})
    forest.n_features_in_ = n_features = check_int("n_features", header["n_features"], 1, 2**31)
    forest.n_outputs_ = n_outputs = check_int(
        "n_outputs", header["n_outputs"], 1, MAX_TREE_CHANNELS
    )
    if (names := header["feature_names"]) is not None:
        require([type(name) for name in names] == [str] * n_features, "feature_names")
        forest.feature_names_in_ = np.array(names, object)
    classes: list[NDArray[Any]] = [
        arrays[f"classes_{i}"] if labels is None else np.array(labels, object)
        for i, labels in enumerate(header["classes"])
    ]
    require(len(classes) == n_outputs * is_classifier(forest), "classes")
    require(all(len(c) and np.array_equal(c, np.unique(c)) for c in classes), "classes")
    n_classes = tuple(map(len, classes))
    if classes:
        forest.classes_ = classes[0] if n_outputs == 1 else classes
        forest.n_classes_ = n_classes[0] if n_outputs == 1 else list(n_classes)
    for name in header["scores"].keys() & _SCORES:
        setattr(forest, name, float(header["scores"][name]))
    forest._restore(
        split_trees(arrays, n_features, n_classes, n_outputs),
        Ballot(n_outputs, n_classes or None, bool(classes and header["hard_votes"])),
        check_int("seed", header["seed"], 0, 2**63 - 1),
    )
    return forest


def _encode(value: Any) -> Any:
    """A parameter as JSON. A generator becomes None and a scoring function True."""
    if isinstance(value, timedelta | np.timedelta64):
        return {"nanoseconds": pd.Timedelta(value).as_unit("ns").value}
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, dict):
        return {"pairs": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, list):
        return [_encode(item) for item in value]
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return True if callable(value) else value


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if isinstance(value, dict):
        return dict(value["pairs"]) if "pairs" in value else pd.Timedelta(value["nanoseconds"])
    return value
