"""The values that a model's file can hold besides arrays and objects, each under its own tag.

Every kind is taken apart into simpler values, and built again by a fixed function.
"""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from fastens.io.archive import require


class Unsaved(str):
    """Stands for a setting that only `fit` reads and that no file can hold, such as a function."""

    __slots__ = ()


class Kind(NamedTuple):
    tag: str
    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _pairs(mapping: Any) -> list[Any]:
    return [part for pair in mapping.items() for part in pair]


def _mapping(*parts: Any) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _objects(*items: Any) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def _levels(*items: Any) -> pd.Index:
    return pd.Index(_objects(*items), dtype=object, tupleize_cols=False)


def _range(*ends: int) -> range:
    require(len(range(*ends)) < 2**26, "range")
    return range(*ends)


def _dtype(name: str) -> np.dtype:
    require(
        type(name) is str and name[1] in "biufOU" and name[2:].isdigit() | (name == "|O"), "dtype"
    )
    return np.dtype(name)


def _instant(text: str) -> pd.Timestamp:
    """The text starts with a digit, since pandas would also read "now"."""
    require(text[0].isdigit(), "timestamp")
    return pd.Timestamp(text)


# By exact type. A time zone is kept as its offset, which names the same instant.
KINDS: dict[type, Kind] = {
    float: Kind("float", lambda x: [repr(x)], float),  # JSON has no NaN and no infinity.
    tuple: Kind("tuple", list, lambda *items: items),
    set: Kind("set", list, lambda *items: set(items)),
    dict: Kind("dict", _pairs, _mapping),
    Bunch: Kind("bunch", _pairs, lambda *parts: Bunch(**_mapping(*parts))),
    range: Kind("range", lambda x: [x.start, x.stop, x.step], _range),
    bytes: Kind("bytes", lambda x: [x.hex()], bytes.fromhex),
    Decimal: Kind("decimal", lambda x: [str(x)], Decimal),
    Unsaved: Kind("unsaved", lambda x: [str(x)], Unsaved),
    datetime.date: Kind("date", lambda x: [x.isoformat()], datetime.date.fromisoformat),
    datetime.datetime: Kind("datetime", lambda x: [x.isoformat()], datetime.datetime.fromisoformat),
    datetime.timedelta: Kind(
        "timedelta", lambda x: [x.days, x.seconds, x.microseconds], datetime.timedelta
    ),
    pd.Timestamp: Kind("timestamp", lambda x: [x.isoformat()], _instant),
    pd.Timedelta: Kind("duration", lambda x: [x.to_timedelta64()], pd.Timedelta),
    pd.Period: Kind(
        "period", lambda x: [x.ordinal, x.freqstr], lambda n, step: pd.Period(ordinal=n, freq=step)
    ),
    pd.Interval: Kind("interval", lambda x: [x.left, x.right, x.closed], pd.Interval),
    pd.Series: Kind("series", _pairs, lambda *parts: pd.Series(parts[1::2], _levels(*parts[::2]))),
    type(pd.NA): Kind("na", lambda _: [], lambda: pd.NA),
}
_INDEX = Kind("index", lambda x: x.tolist(), _levels)
_DTYPE = Kind("dtype", lambda x: [x.str], _dtype)
_SCALAR = Kind("scalar", lambda x: [np.asarray(x)], lambda array: array.reshape(())[()])
_OBJECTS = Kind("objects", list, _objects)
_STRINGS = Kind("strings", list, lambda *items: np.array([*map(str.__str__, items)], "T"))

BUILDERS = {
    kind.tag: kind.build for kind in (*KINDS.values(), _INDEX, _DTYPE, _SCALAR, _OBJECTS, _STRINGS)
}


def kind_of(value: Any) -> Kind | None:
    if type(value) is np.ndarray and value.ndim == 1:
        return {"O": _OBJECTS, "T": _STRINGS}.get(value.dtype.kind)
    for family, kind in (pd.Index, _INDEX), (np.dtype, _DTYPE), (np.generic, _SCALAR):
        if isinstance(value, family):
            return kind
    return KINDS.get(type(value))
