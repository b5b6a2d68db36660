"""Allocates the kernels' `State` for a fit, or for rows that only follow its trees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastens._kernels.gradient.division import WORD
from fastens._kernels.gradient.state import (
    BLOCK,
    BYTE_BLOCK,
    COLUMN_CELLS,
    MAX_PLANES,
    NODE,
    RULES,
    SPLIT,
    STEP,
    Bag,
    Growth,
    Rows,
    Scratch,
    State,
    Trees,
)
from fastens._kernels.gradient.team import CLAIMED, SPACING
from fastens._kernels.jit import on_cache_lines
from fastens.boosting.gradient.layout import Layout
from fastens.boosting.losses import Floats

_LINE_ROWS = 8 * WORD  # Stripes start at multiples of it, so that their bits share no cache line.


def make_state(
    rules: dict[str, Any],
    units: np.record,
    layout: Layout,
    features: NDArray[np.void],
    rows: Rows,
    weights: Floats | None,
    trees: Trees,
) -> State:
    """`weights` are those of all rows, and are not used with bags."""
    team = {name: getattr(layout, name) for name in ("n_threads", "n_shards", "by_rows", "by_bits")}
    n_nodes, n_threads = 2 * layout.max_leaves, layout.n_threads
    growth = Growth(
        nodes=np.zeros(n_nodes, NODE),
        proposals=np.zeros(n_nodes, SPLIT),
        offers=np.zeros((layout.n_shards, 4), SPLIT),
        searched=np.zeros((2, len(layout.places)), bool),
        drawn=np.zeros(len(features), bool),
        totals=np.zeros((n_nodes, 4)),
    )
    scratch = Scratch(
        floats=on_cache_lines((n_threads, 3, BLOCK), np.float64),
        cells=on_cache_lines((n_threads, 3, MAX_PLANES, COLUMN_CELLS), np.int64),
        codes=on_cache_lines((n_threads, BYTE_BLOCK), np.uint8),
        leaves=on_cache_lines((n_threads, BLOCK), np.uint16),
    )
    scratch.floats[:], scratch.cells[:] = 1, 0
    return State(
        _record(RULES, rules | team | {"max_leaves": layout.max_leaves}),
        units,
        _record(STEP, {"bag_stop": len(rows.y), "huber_width": np.inf}),
        rows,
        _make_bag(layout, rows, weights, rules["bagged"]),
        layout.with_planes(layout.tables(features), units.n_planes),
        growth,
        trees,
        scratch,
        np.zeros(CLAIMED + n_threads * SPACING, np.int64),
    )


def make_trees(n_trees: int, max_leaves: int) -> Trees:
    return Trees(
        n_splits=np.zeros(n_trees, np.int64),
        splits=np.empty((n_trees, max_leaves - 1), SPLIT),
        links=np.empty((n_trees, 2 * max_leaves - 1), np.int32),
        leaves=np.empty((n_trees, max_leaves, 4)),
    )


def _make_bag(layout: Layout, rows: Rows, weights: Floats | None, bagged: bool) -> Bag:
    n_outputs, n_rows = rows.scores.shape
    size, n_stripes = layout.bag_size if bagged else n_rows, layout.n_stripes
    starts = np.arange(n_stripes) * n_rows // n_stripes
    n_copies = 4 if size > 50 * n_stripes * layout.max_leaves else 1
    return Bag(
        starts=np.empty(0, np.int64),
        rows=np.empty(0, np.int64),
        weights=np.empty(0) if weights is None or bagged else weights,
        y=np.empty(size) if bagged else rows.y,
        scores=np.empty((n_outputs, size)) if bagged else rows.scores,
        residuals=np.empty((n_outputs, size)),
        stripes=np.tile(np.r_[starts // _LINE_ROWS * _LINE_ROWS, n_rows], (2, 1)),
        sums=on_cache_lines((n_stripes, n_outputs, 8), np.float64),
        leaf_sums=on_cache_lines((n_stripes, layout.max_leaves + 4, 4 * n_copies), np.float64),
        by_leaf=np.empty((2, size)),  # Pages that no loss touches take no memory.
    )


def _record(dtype: np.dtype, values: dict[str, Any]) -> np.record:
    records = on_cache_lines((3,), dtype)  # With spares, so that nothing else shares its lines.
    records[:] = 0
    record = records[0]
    for name, value in values.items():
        record[name] = value
    return record
