"""Each training row's mean ballot from the members that may score it, and the score of those."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._data.dataset import Dataset, take_rows
from fastens._engine.cluster.connection import current_cluster
from fastens._engine.runner import row_chunks, run
from fastens.learners.learner import Committee
from fastens.resampling.bags import BagPlan


def rows_to_score(checked: Dataset, prepared: Dataset) -> Dataset:
    """The prepared rows with whichever X is quicker to score. Both give the same ballots.

    Trees are walked twice as fast on values as on bins, but a cluster already holds the bins.
    """
    if isinstance(checked.X, np.ndarray) and current_cluster() is None:
        return replace(prepared, X=checked.X)
    return prepared


def unseen_means(
    committee: Committee, plans: Sequence[BagPlan], data: Dataset, n_jobs: int | None
) -> NDArray[np.float64]:
    """Each row's mean ballot from the members that did not draw it, or NaN if there are none.

    Work is split by rows and each sum runs in member order, so no batching can change it.
    """
    members = [(plan, index) for plan in plans for index in range(len(plan))]

    def held_out_bits(_: Dataset, member: tuple[BagPlan, int]) -> NDArray[np.uint8]:
        return np.packbits(member[0].held_out(member[1]))

    bits = np.array(run(held_out_bits, Dataset(None), members, n_jobs=n_jobs))

    def chunk_means(data: Dataset, rows: slice) -> NDArray[np.float64]:
        packed = bits[:, rows.start // 8 : (rows.stop + 7) // 8]
        marks = np.unpackbits(packed, axis=1, count=rows.stop - rows.start)
        n_scorers = marks.sum(axis=0, dtype=np.uint32).astype(np.float64)
        n_scorers[n_scorers == 0] = np.nan
        sums = committee.held_out_sums(take_rows(data.X, rows), marks.view(bool))
        return sums / n_scorers[:, None]

    return _by_chunks(chunk_means, data, n_jobs)


def block_means(
    committee_of: Callable[[list[int]], Committee],
    plans: Sequence[BagPlan],
    data: Dataset,
    width: int,
    n_jobs: int | None,
) -> NDArray[np.float64]:
    """Each row's mean ballot from the members that held out its block, or NaN if there are none.

    `committee_of` joins the members at some positions. The newest plan has a rotation, and
    earlier members that held out no blocks score nothing.
    """
    rotation = plans[-1].rotation
    assert rotation is not None
    turns = np.array([p.turn(i) if p.rotation else -1 for p in plans for i in range(len(p))])
    committees = {
        turn: committee_of(np.flatnonzero(turns == turn).tolist())
        for turn in np.unique(turns[turns >= 0]).tolist()
    }

    def chunk_means(data: Dataset, rows: slice) -> NDArray[np.float64]:
        X, means = take_rows(data.X, rows), np.full((rows.stop - rows.start, width), np.nan)
        for turn, committee in committees.items():
            held_out = rotation.held_out(turn, rows)
            if held_out.all():
                return committee.mean(X, 1)
            if held_out.any():
                means[held_out] = committee.mean(take_rows(X, np.flatnonzero(held_out)), 1)
        return means

    return _by_chunks(chunk_means, data, n_jobs)


def _by_chunks(
    means: Callable[[Dataset, slice], NDArray[np.float64]], data: Dataset, n_jobs: int | None
) -> NDArray[np.float64]:
    chunks = row_chunks(len(data))
    return np.concatenate(run(means, Dataset(data.X), chunks, n_jobs=n_jobs, unit="chunk"))


def out_of_bag_score(
    score_rows: Callable[[NDArray[np.bool_]], float],
    covered: NDArray[np.bool_],
    plan: BagPlan,
    by_block: bool,
    labels: NDArray[Any] | None,
) -> float:
    """The score of the `covered` rows, or NaN and a warning if they cannot stand for all rows.

    `score_rows` scores the rows that a mask marks, and `plan` is the newest one. `by_block`
    averages over the blocks of time, if there are any, because pooling them biases most metrics
    but accuracy and R². `labels` are a classifier's class numbers.
    """
    if flaw := _flaw(covered, plan.heavy_rows):
        warnings.warn(f"{flaw}, so oob_score_ is NaN", stacklevel=5)
        return np.nan
    if plan.rotation is None or not by_block:
        return score_rows(covered)
    parts = _blocks_with_every_class(covered, plan.rotation.block_of_row, labels)
    scores = [score_rows(part) for part in parts]
    return float(np.average(scores, weights=[np.count_nonzero(part) for part in parts]))


def _flaw(covered: NDArray[np.bool_], heavy_rows: NDArray[np.intp]) -> str | None:
    if not covered.any():
        return "no member held out a row"
    if len(heavy_rows) and covered[heavy_rows].mean() < covered.mean() / 2:
        return (
            "too few members held out the rows of most weight (fit at least five with "
            "oob_score set)"
        )
    return None


def _blocks_with_every_class(
    covered: NDArray[np.bool_], blocks: NDArray[np.uint8], labels: NDArray[Any] | None
) -> list[NDArray[np.bool_]]:
    """The covered rows of each block. A block that lacks a class is joined to its neighbour.

    Alone, a block without the rare class would give always guessing the common one a balanced
    accuracy of 1.
    """
    columns = [] if labels is None else list(labels.reshape(len(labels), -1).T.astype(np.intp))

    def n_classes(rows: NDArray[np.bool_]) -> list[int]:
        return [int(np.count_nonzero(np.bincount(column[rows]))) for column in columns]

    every_class = n_classes(covered)
    parts, waiting = [], np.zeros_like(covered)
    for block in range(int(blocks.max()) + 1):
        waiting |= covered & (blocks == block)
        if waiting.any() and n_classes(waiting) == every_class:
            parts.append(waiting)
            waiting = np.zeros_like(covered)
    parts[-1] |= waiting
    return parts
