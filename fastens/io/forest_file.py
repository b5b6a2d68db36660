"""The file that a forest is saved in: NumPy arrays and a JSON header in a zip archive."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fastens._checks.limits import MAX_TREE_CHANNELS
from fastens._checks.scalars import check_int
from fastens._data.categories import as_levels
from fastens._version import __version__
from fastens.learners.learner import Ballot
from fastens.tree.features import level_counts
from fastens.tree.storage import join_trees, require, split_trees

FORMAT, VERSION = "fastens forest", 2
_SCORES = "oob_score_", "oob_coverage_"
_SETTINGS = "max_samples_", "min_samples_leaf_", "max_features_", "shrinkage_", "bag_rule_"
_VERSION_1_MODELS = {
    "classification": "RandomForestClassifier",
    "regression": "RandomForestRegressor",
}


def write_forest(forest: Any, path: str | os.PathLike[str]) -> None:
    classes = getattr(forest, "classes_", [])
    classes = classes if isinstance(classes, list) else [classes]
    names = getattr(forest, "feature_names_in_", None)
    kind = "Classifier" if is_classifier(forest) else "Regressor"
    categories = getattr(forest, "categories_", {})
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "task": "classification" if is_classifier(forest) else "regression",
        "model": ("ExtraTrees" if forest.estimator_.splitter == "random" else "RandomForest")
        + kind,
        "parameters": {name: _encode(value) for name, value in forest.get_params().items()},
        "n_features": forest.n_features_in_,
        "feature_names": None if names is None else names.tolist(),
        "column_labels": _encode(getattr(forest, "_column_labels", None)),
        "categories": [
            [position, _encode(list(levels))] for position, levels in categories.items()
        ],
        "n_outputs": forest.n_outputs_,
        "classes": [_encode(c.tolist()) if c.dtype.kind in "OT" else None for c in classes],
        "string_classes": [labels.dtype.kind == "T" for labels in classes],
        "hard_votes": forest._committee.hard,
        "seed": forest._seed,
        "settings": {
            name: _encode(vars(forest)[name]) for name in _SETTINGS if name in vars(forest)
        },
        "scores": {
            name: getattr(forest, name)
            for name in _SCORES
            if np.isfinite(getattr(forest, name, np.nan))
        },
    }
    arrays = join_trees(forest.ensemble_.trees)
    arrays |= {f"classes_{i}": c for i, c in enumerate(classes) if c.dtype.kind not in "OT"}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    if any(array.dtype.hasobject for array in arrays.values()):
        raise TypeError("cannot save this forest: its labels could be stored only as a pickle")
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


def read_forest(path: str | os.PathLike[str], kinds: Iterable[type]) -> Any:
    by_name = {kind.__name__: kind for kind in kinds}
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
                if header["version"] == 1:
                    return _build_version_1(by_name, header, archive)
                return _build(by_name[header["model"]], header, archive)
        except Exception as error:  # Damage can make zip, NumPy and JSON raise almost anything.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"cannot load {path} as a fastens forest: {cause}") from error


def _build_version_1(kinds: dict[str, type], header: dict[str, Any], archive: Any) -> Any:
    """Version 1 is version 2 without extra trees, categories and a few attributes."""
    empty: dict[str, Any] = {"column_labels": None, "categories": [], "settings": {}}
    empty["string_classes"] = [False] * len(header["classes"])
    arrays = dict.fromkeys(("level_counts", "levels"), np.empty(0, np.uint16)) | dict(archive)
    return _build(kinds[_VERSION_1_MODELS[header["task"]]], empty | header, arrays)


def _build(kind: type, header: dict[str, Any], arrays: Any) -> Any:
    forest = kind(**{name: _decode(value) for name, value in header["parameters"].items()})
    forest.n_features_in_ = n_features = check_int("n_features", header["n_features"], 1, 2**31)
    forest.n_outputs_ = n_outputs = check_int(
        "n_outputs", header["n_outputs"], 1, MAX_TREE_CHANNELS
    )
    if (names := header["feature_names"]) is not None:
        require([type(name) for name in names] == [str] * n_features, "feature_names")
        forest.feature_names_in_ = np.array(names, object)
    _restore_columns(forest, header)
    classes: list[NDArray[Any]] = [
        arrays[f"classes_{i}"]
        if labels is None
        else np.array(_decode(labels), "T" if text else object)
        for i, (labels, text) in enumerate(
            zip(header["classes"], header["string_classes"], strict=False)
        )
    ]
    require(len(classes) == n_outputs * is_classifier(forest), "classes")
    require(all(len(c) and np.array_equal(c, np.unique(c)) for c in classes), "classes")
    n_classes = tuple(map(len, classes))
    if classes:
        forest.classes_ = classes[0] if n_outputs == 1 else classes
        forest.n_classes_ = n_classes[0] if n_outputs == 1 else list(n_classes)
    for name in header["scores"].keys() & _SCORES:
        setattr(forest, name, float(header["scores"][name]))
    vars(forest).update(
        {name: header["settings"][name] for name in header["settings"].keys() & _SETTINGS}
    )
    forest._restore(
        split_trees(arrays, level_counts(forest), n_classes, n_outputs),
        Ballot(n_outputs, n_classes or None, bool(classes and header["hard_votes"])),
        check_int("seed", header["seed"], 0, 2**63 - 1),
    )
    return forest


def _restore_columns(forest: Any, header: dict[str, Any]) -> None:
    n_features = forest.n_features_in_
    forest._column_labels = labels = _decode(header["column_labels"])
    require(labels is None or len(labels) == n_features, "column_labels")
    categories = {position: as_levels(_decode(levels)) for position, levels in header["categories"]}
    require(all(type(k) is int and 0 <= k < n_features for k in categories), "categories")
    require(all(levels.is_unique for levels in categories.values()), "categories")
    if categories:
        forest.categories_ = categories


def _encode(value: Any) -> Any:
    """A parameter, label or level as JSON. A generator becomes None and a scoring function True."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, timedelta | np.timedelta64):
        return {"nanoseconds": pd.Timedelta(value).as_unit("ns").value}
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping | pd.Series):
        return {"pairs": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if isinstance(value, list | range | np.ndarray | pd.Index):
        return [_encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value))}
    if isinstance(value, pd.Interval):
        return {"interval": _encode([value.left, value.right, value.closed])}
    if isinstance(value, date):
        return {"timestamp" if isinstance(value, datetime) else "date": value.isoformat()}
    if isinstance(value, pd.Period):
        return {"period": [value.ordinal, value.freqstr]}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if callable(value):
        return True
    raise TypeError(f"cannot save {value!r}: the file holds no values of its type")


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "nanoseconds": pd.Timedelta,
    "pairs": dict,
    "tuple": tuple,
    "interval": lambda parts: pd.Interval(*parts),
    "timestamp": pd.Timestamp,
    "date": date.fromisoformat,
    "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if isinstance(value, dict):
        ((kind, content),) = value.items()
        return _DECODERS[kind](_decode(content))
    return value
