"""Sorts a search's candidates into families, whose fits on one fold share their work."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fastens._data.dataset import Dataset
from fastens.learners.members import Trainer
from fastens.resampling.plan import Draw


@dataclass(frozen=True)
class Family:
    """Candidates by their numbers."""

    trainers: dict[int, Trainer]

    def fit(self, data: Dataset, fold: Draw) -> Iterator[tuple[int, Any, float]]:
        """Each candidate's number, its model or the exception that it raised, and its seconds."""
        for number, trainer in self.trainers.items():
            started = time.perf_counter()
            try:
                model = trainer(data, fold)
            except Exception as error:
                model = error
            yield number, model, time.perf_counter() - started


def families(candidates: list[Any]) -> list[Family]:
    return [Family({i: Trainer(one, allow_one_class=True)}) for i, one in enumerate(candidates)]
