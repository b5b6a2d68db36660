"""Indicator matrices, with a row a time and a column a label, and draws from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from fastens._checks.limits import MAX_DRAWS
from fastens._checks.scalars import check_int
from fastens.compat._events import ends_of, indicator_matrix, spans_on_all_times
from fastens.resampling.indicator import IndicatorBag, as_indicators
from fastens.resampling.sequential import check_warmup


def get_ind_matrix(samples_info_sets: Any, price_bars: Any) -> NDArray[np.int64]:
    """The 0/1 matrix whose rows are all starts and ends, and the price bars between them."""
    return indicator_matrix(spans_on_all_times(ends_of(samples_info_sets), price_bars))


def get_ind_mat_average_uniqueness(ind_mat: Any) -> float:
    """The mean of 1 / concurrency over the non-zero cells, so long labels count more."""
    ones = as_indicators("ind_mat", ind_mat)
    n_covered = np.count_nonzero(ones.any(axis=1))
    if not n_covered:
        raise ValueError("ind_mat holds no 1, so it has no uniqueness")
    return np.float64(n_covered / np.count_nonzero(ones))


def get_ind_mat_label_uniqueness(ind_mat: Any) -> NDArray[np.float64]:
    """Labels x times: 1 / concurrency where the label is live, else 0."""
    ones = as_indicators("ind_mat", ind_mat)
    return ones.T / np.maximum(np.add.reduce(ones, 1, float), 1.0)


def seq_bootstrap(
    ind_mat: Any,
    sample_length: int | None = None,
    warmup_samples: Any = None,
    compare: bool = False,
    verbose: bool = False,
    random_state: Any = None,
) -> list[int]:
    """Sequentially bootstrapped column positions: with one `RandomState`, mlfinpy's own draws.

    `warmup_samples` come first and count toward `sample_length`. `verbose` prints the
    probabilities before each draw, and `compare` the uniqueness beside a uniform sample's.
    """
    ones = as_indicators("ind_mat", ind_mat)
    bag, n_labels = IndicatorBag(ones), ones.shape[1]
    size = n_labels if sample_length is None else sample_length
    size = check_int("sample_length", size, 0, MAX_DRAWS)
    warmup = check_warmup([] if warmup_samples is None else warmup_samples[:size], n_labels, size)
    uniforms = _generator(random_state).random(size - len(warmup))
    drawn: list[int] = warmup.tolist()
    if verbose:
        for step in range(size):
            print(bag.probabilities())
            if step < len(warmup):
                bag.add(warmup[[step]])
            else:
                drawn += bag.draw(uniforms[[step - len(warmup)]]).tolist()
    else:
        if drawn:
            bag.add(warmup)
        drawn += bag.draw(uniforms).tolist()
    if compare:
        uniform = np.random.choice(n_labels, size)  # noqa: NPY002
        print("Standard uniqueness:", get_ind_mat_average_uniqueness(ones[:, uniform]))
        print("Sequential uniqueness:", get_ind_mat_average_uniqueness(ones[:, drawn]))
    return drawn


def _generator(random_state: Any) -> np.random.RandomState | np.random.Generator:
    """As in mlfinpy, the default ignores `numpy.random.seed`."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return check_random_state(random_state)
