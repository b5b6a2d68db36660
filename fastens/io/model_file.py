"""`save` and `load`. docs/file-format.md describes the file."""

import os
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastens._checks.scalars import check_int
from fastens._version import __version__
from fastens.io.archive import (
    Arrays,
    header_entry,
    read_archive,
    read_header,
    require,
    write_archive,
)
from fastens.io.format_1 import read_forest
from fastens.io.reading import Reader
from fastens.io.writing import Writer

# The name dates from format 1. Under it, a release that reads only that says to upgrade.
FORMAT, VERSION = "fastens forest", 2


def save(model: Any, path: str | os.PathLike[str]) -> None:
    check_is_fitted(model)
    refusal, writer = f"cannot save this {type(model).__name__}", Writer()
    try:
        header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
        arrays = {"header": header_entry(header | {"model": writer.node(model)})}
        arrays["data"] = writer.data()
    except TypeError as error:
        raise TypeError(
            f"{refusal}: {error}. A file holds fastens's estimators, and scikit-learn's linear "
            "models, scalers, imputers, dummies and Pipelines; pickle holds any"
        ) from None
    except ValueError as error:
        raise ValueError(f"{refusal}: {error}") from None
    try:
        _model_in(arrays)  # No good file is ever replaced by one that would not load.
    except Exception as error:
        raise ValueError(f"{refusal}: {_cause(error)}") from error
    write_archive(Path(path), arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or any earlier one.

    Nothing in the file is executed, and all of it is checked before it is used. The model gives
    the same bits as the one that was saved.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, inconsistent, past a limit, of another kind or from a newer release.

    Examples
    --------
    >>> import pathlib, tempfile, fastens
    >>> model = fastens.GLMBoostRegressor().fit([[0], [1]], [3, 3])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(pathlib.Path(folder, "model.npz"))
    ...     fastens.load(pathlib.Path(folder, "model.npz")).predict([[0]]).tolist()
    [3.0]
    """
    with Path(path).open("rb") as file:
        try:
            return _model_in(read_archive(file))
        except Exception as error:  # Damage can make zip, NumPy and JSON raise almost anything.
            raise ValueError(f"cannot load {path} as a fastens model: {_cause(error)}") from error


def _model_in(arrays: Arrays) -> Any:
    header = read_header(arrays)
    require(header["format"] == FORMAT, "format")
    version = check_int("version", header["version"], 1)
    if version > VERSION:
        raise ValueError(
            f"it has version {version} of the format, and this release reads up to {VERSION}; "
            "upgrade fastens"
        )
    if version == 1:
        return read_forest(header, arrays)
    require(arrays["data"].dtype == "u1" and arrays["data"].ndim == 1, "data")
    model = Reader(arrays["data"]).whole(header["model"])
    require(isinstance(model, BaseEstimator), "model")
    check_is_fitted(model)
    return model


def _cause(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
