"""What bagging needs from a kind of base learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import Dataset
from fastens.resampling.plan import Draw


@dataclass(frozen=True)
class Ballot:
    """What each member adds to a row: a column for each class of each output, or each output."""

    n_outputs: int
    n_classes: tuple[int, ...] | None = None  # By output; None for regression.
    hard: bool = False  # One vote for the member's class, in place of its probabilities.

    @property
    def width(self) -> int:
        return self.n_outputs if self.n_classes is None else sum(self.n_classes)


class Committee(Protocol):
    """Fitted members that predict together. Sums run in member order."""

    members: list[Any]

    def mean(self, X: Any, n_jobs: int | None) -> NDArray[np.float64]:
        """The mean ballot, rows x width, for checked X."""

    def held_out_sums(self, X: Any, held_out: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Summed ballots for a chunk of prepared X. `held_out` is members x rows."""


class Learner(Protocol):
    """Fits members to draws. It is sent to workers, so it holds no training data."""

    checks_partitions: bool  # Whether `check_features` takes a partitioned X as it is.

    @property
    def takes_weights(self) -> bool: ...

    def check_features(self, ensemble: Any, X: Any, reset: bool) -> Any:
        """Validated X. With `reset`, record `n_features_in_` and the names on `ensemble`."""

    def prepare(self, data: Dataset, n_jobs: int | None) -> Dataset:
        """Do once what all members would repeat, such as binning. y holds class numbers."""

    def __call__(self, data: Dataset, draw: Draw) -> Any:
        """One member, fitted on prepared data."""

    def committee(
        self, members: Sequence[Any], features: Sequence[NDArray[np.intp] | None]
    ) -> Committee: ...
