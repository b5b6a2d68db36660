"""What a benchmark case is. Other suites can import `all_cases` and time the calls themselves."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from benchmarks import cases

OURS = "fastens"

# Takes the case's data, does the untimed set-up (imports too) and returns the call to time.
# An ImportError marks the peer as missing.
Contender = Callable[[Any], Callable[[], Any]]


@dataclass(frozen=True)
class Race:
    """One job, timed for fastens and for each peer in the same run."""

    id: str
    title: str
    data: Callable[[], Any]
    contenders: Mapping[str, Contender]
    target: float | None = 2.0  # Least ratio of the fastest peer's time to ours.
    score: Callable[[Any, Any], float] | None = None  # (data, the call's result), untimed.
    metric: str = ""
    threads: int = 1
    quick: bool = False


@dataclass(frozen=True)
class Gauge:
    """One measured figure that is not a race, such as bytes a label or first-call seconds."""

    id: str
    title: str
    measure: Callable[[], float]
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    threads: int = 1
    quick: bool = False


@dataclass(frozen=True)
class Table:
    """Figures without targets, by row and then by column."""

    id: str
    title: str
    measure: Callable[[], Mapping[str, Mapping[str, float]]]
    threads: int = 1
    quick: bool = False


Case = Race | Gauge | Table


def cases_by_topic() -> dict[str, list[Case]]:
    """The `CASES` of each module of `benchmarks.cases`, by the module's name."""
    names = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    return {name: import_module(f"{cases.__name__}.{name}").CASES for name in names}


def all_cases() -> list[Case]:
    return [case for topic in cases_by_topic().values() for case in topic]
