import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse

from fastens.tree.bins import SAMPLE_ROWS, bin_features, sample_positions

columns = st.sampled_from([32, 64]).flatmap(
    lambda width: arrays(
        f"float{width}",
        st.tuples(st.integers(1, 60), st.just(1)),
        elements=st.floats(allow_infinity=False, width=width),
    )
)


@given(columns, st.integers(2, 255))
def test_codes_count_the_edges_below_and_few_values_stay_apart(X, max_bins):
    binned = bin_features(X, max_bins=max_bins)
    codes, edges, values = binned.codes[0] >> 8, binned.bins.edges[0], X[:, 0]
    assert_array_equal(codes, (edges < values[:, None]).sum(axis=1))
    assert_array_equal(codes == 0, np.isnan(values))
    assert codes.max() < binned.bins.n_bins[0] <= max_bins + 1
    distinct, first = np.unique(values[codes > 0].astype(float), return_index=True)
    if len(distinct) <= max_bins:
        beyond_noise = distinct[1:] / 2 - distinct[:-1] / 2 > 1e-7 * (1 + abs(distinct[1:]))
        assert (np.diff(codes[codes > 0][first])[beyond_noise] > 0).all()


@pytest.mark.parametrize("n_rows", [256, 300, 5000, 100_000])
def test_bins_are_even_in_the_middle_and_fine_in_both_tails(n_rows):
    counts = np.bincount(bin_features(np.arange(float(n_rows))[:, None]).codes[0] >> 8)[1:]
    assert len(counts) >= 250
    assert counts.max() <= n_rows / 110 + 1
    for tail in counts, counts[::-1]:
        assert (tail[1:] <= 0.12 * np.cumsum(tail)[:-1] + 2).all()


@pytest.mark.parametrize("max_bins", [2, 3, 8, 32])
def test_few_bins_stay_useful(max_bins):
    counts = np.bincount(bin_features(np.arange(1e4)[:, None], max_bins=max_bins).codes[0] >> 8)[1:]
    assert len(counts) == max_bins
    assert counts.max() <= 1e4 / (0.4 * max_bins)  # The tails take at most 60% of the bins.


def test_a_common_value_gets_a_bin_of_its_own():
    x = np.random.default_rng(0).normal(size=(10_000, 1))
    x[::2] = 0
    codes = bin_features(x).codes[0]
    assert_array_equal(codes == codes[0], x[:, 0] == 0)


def test_values_too_rare_for_the_sample_are_still_told_apart():
    x = np.zeros((2 * SAMPLE_ROWS, 1), np.float32)
    low, high = np.setdiff1d(np.arange(10), sample_positions(len(x), None))[:2]
    x[low], x[high] = -1, 1
    codes = bin_features(x).codes[0]
    assert codes[low] < codes[-1] < codes[high]


def test_the_sample_sees_every_asset_of_a_panel_and_no_weightless_row():
    weights = np.arange(5 * SAMPLE_ROWS) % 5.0
    assert set(sample_positions(len(weights), weights) % 5) == {1, 2, 3, 4}


def test_layout_threads_and_weightless_rows_change_nothing():
    X = np.random.default_rng(0).normal(size=(30_000, 40)).clip(0)
    expected = bin_features(X).codes
    for same in np.asfortranarray(X), sparse.csr_array(X), X.repeat(2, axis=1)[:, ::2]:
        assert_array_equal(bin_features(same, n_jobs=2).codes, expected)
    padded = bin_features(np.r_[X, X[:99] + 1], np.arange(len(X) + 99) < len(X))
    assert_array_equal(padded.codes[:, :-99], expected)
    assert len(pickle.dumps(padded)) < padded.codes.nbytes + 4500 * X.shape[1]  # Its tables.


def test_a_huge_sparse_matrix_is_refused():
    with pytest.raises(ValueError, match="sparse X may have at most"):
        bin_features(sparse.csr_array((100_000, 100_000)))


def test_listed_steps_keep_the_order_of_zeros_and_extremes():
    values = np.r_[-np.inf, -1e308, np.arange(-601.0, 600) + 0.5, 1e308, np.inf]
    bins = bin_features(values.repeat(3)[:, None]).bins
    assert 0 in bins.listed
    codes = bins.encode(np.r_[-0.0, 0.0, -0.5, values][:, None]).codes[0].astype(int)
    assert codes[0] == codes[1] == codes[2]
    assert (np.diff(codes[3:]) > 0).all()
