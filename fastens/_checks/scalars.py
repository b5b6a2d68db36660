"""Checks of single numbers and named options."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def is_int(value: object) -> bool:
    """Whether `value` is a Python or NumPy integer. Booleans and durations are not."""
    if type(value) is int:  # The usual case, which `Integral` is slow to confirm.
        return True
    return isinstance(value, Integral) and not isinstance(value, bool | np.timedelta64)


def check_int(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int from `low` to `high`, both included."""
    if not is_int(value):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < low:
        raise ValueError(f"{name} must be at least {low:,}, got {value}")
    if high is not None and value > high:
        raise ValueError(f"{name} must be at most {high:,}, got {value}")
    return int(value)


def check_real(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[]"
) -> float:
    """`value` as a finite float between `low` and `high`; `ends` is "[]", "(]", "[)" or "()"."""
    if not isinstance(value, Real) or isinstance(value, bool | np.timedelta64):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = math.inf if isinstance(value, int) and value.bit_length() > 1023 else float(value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below and math.isfinite(number)):
        interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
        raise ValueError(f"{name} must be a finite number in {interval}, got {value}")
    return number


def check_bool(name: str, value: object) -> bool:
    """`value` as a bool. Strings and numbers are refused, since "False" is true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """`value`, which must be one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value
