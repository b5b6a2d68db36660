"""Bins the rows of a fit or of a fold, and chooses the number of rounds on folds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._engine.compiling import compile_together
from fastens._kernels.gradient.bytes import encode_bytes
from fastens._kernels.gradient.rounds import boost
from fastens._kernels.tree.edges import find_edges, gather
from fastens._kernels.tree.pack import pack
from fastens._kernels.tree.predict import add_leaves
from fastens._threads.pool import run_on_threads
from fastens.boosting.gradient.coded import code_features
from fastens.boosting.gradient.descent import Descent, Sample
from fastens.boosting.gradient.objective import Objective
from fastens.boosting.gradient.settings import Settings
from fastens.boosting.losses import Floats
from fastens.resampling.bags import Balance
from fastens.resampling.plan import Draw

_ROUNDS_A_LOOK = 100  # The most that the folds run before their losses are compared.


@dataclass(frozen=True)
class Training:
    """All that decides a fit. The sample's X is checked but not yet binned."""

    sample: Sample
    objective: Objective
    settings: Settings
    seed: int
    threads: int
    n_levels: NDArray[np.int64] | None = None
    balance: Balance | None = None
    _kept: list[Sample] = field(default_factory=list)  # A copy with other settings shares it.

    @property
    def coded(self) -> Sample:
        """All the rows, binned and with their classes balanced. That is done once."""
        if not self._kept:
            self._kept.append(self._code(self.sample, slice(None)))
        return self._kept[0]

    def start(self, fold: Draw | None = None) -> Descent:
        """A fit on all rows, or on a fold's. Held-out rows shape neither bins nor class weights."""
        sample = self.coded if fold is None else self._code(self.sample.take(fold.rows), fold.rows)
        held_out = None
        if fold is not None and fold.held_out is not None:
            held_out = self._balanced(self.sample.take(fold.held_out), fold.held_out)
            held_out = held_out.with_data(
                X=sample.data.X.book.encode(held_out.data.X, self.threads)
            )
        return Descent(sample, self.objective, self.settings, self.seed, self.threads, held_out)

    def held_out_losses(self, folds: list[Draw], progress: Callable[[int], object]) -> Floats:
        """Each fold's loss by round, until their sum has gone `n_iter_no_change` without falling.

        The folds advance together, since one alone cannot tell when the sum stops falling.
        """
        descents, most = [self.start(fold) for fold in folds], self.settings.n_estimators
        patience = self.settings.n_iter_no_change or most
        done = best = 0
        while done < min(best + patience, most):
            n_rounds = min(best + patience - done, most - done, _ROUNDS_A_LOOK)

            def advance(index: int, n_rounds: int = n_rounds) -> None:
                descents[index].advance(n_rounds)

            if descents[0].n_threads > 1:
                for index in range(len(descents)):
                    advance(index)
            else:
                run_on_threads(advance, len(descents), self.threads, light=True)
            done += n_rounds
            progress(n_rounds)
            losses = np.array([_padded(each.held_out_losses, done + 1) for each in descents])
            best = int(np.nanargmin(losses.sum(axis=0)))
        return losses

    def _code(self, sample: Sample, rows: Any) -> Sample:
        _compile_for(sample.data.X, self.threads)
        sample = self._balanced(sample, rows)
        data, max_bins = sample.data, self.settings.max_bins
        coded = code_features(data.X, data.weights, max_bins, self.threads, self.n_levels)
        return sample.with_data(X=coded)

    def _balanced(self, sample: Sample, rows: Any) -> Sample:
        if self.balance is None:
            return sample
        data = sample.data
        weights = np.ones(len(data)) if data.weights is None else data.weights.copy()
        present = np.flatnonzero(weights)
        labels = Balance(self.balance.labels[rows], per_bag=False)
        weights[present] *= labels.factors(present, weights[present])
        return sample.with_data(weights=weights)


def _compile_for(X: Any, threads: int) -> None:
    """On first use, the small kernels compile beside the large one."""
    if (dtype := getattr(X, "dtype", None)) is not None:
        by_dtype = gather, find_edges, encode_bytes, add_leaves
        compile_together([boost, pack, *(kernel[dtype] for kernel in by_dtype)], threads)


def _padded(losses: list[float], length: int) -> list[float]:
    """A fold that has diverged keeps its last loss."""
    return losses + losses[-1:] * (length - len(losses))
