import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastens import theory


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("bagging_classifier_accuracy", (3.5, 0.5), "N must be a positive whole.*N=3.5"),
        ("bagging_classifier_accuracy", ([3, 0], 0.5), r"N must be.*N=0 at position \[1\]"),
        ("bagging_classifier_accuracy", (10**400, 0.5), "N must be a number"),
        ("bagging_classifier_accuracy", (3, 1.2), r"p must be a probability in \[0, 1\]"),
        ("bagging_classifier_accuracy", (3, [0.5, np.nan]), "p=nan"),
        ("bagging_classifier_accuracy", (3, np.ma.masked_equal([0.5, 0], 0)), "p=nan"),
        ("bagging_classifier_accuracy", (3, 0.5, 1), "k must be a whole number of at least 2"),
        ("bagging_classifier_accuracy", ([1, 2], [0.1, 0.2, 0.3]), "do not broadcast"),
        ("binomial_tail", (3, 0.5, np.nan), "m must be a finite number"),
        ("plurality_accuracy", (10**6, 0.5, 3), "N must be at most 100,000"),
        ("plurality_accuracy", (10, 0.5, 10**6), "k must be at most 10,000"),
        ("min_estimators", (0.5,), "p must be above 1/k"),
        ("min_estimators", (1 / 3, 3), "p must be above 1/k"),
        ("min_estimators", (0.5 + 1e-15,), "more than 100,000,000 members"),
        ("bagging_variance", (5, -0.26), r"\[-1/\(N-1\), 1\].*rho=-0.26, N=5"),
        ("bagging_variance", (5, 1.1), "rho must be a correlation"),
        ("bagging_variance", (5, 0.5, -1), "sigma must be"),
        ("bagging_variance", (np.ones((10**6, 1)), np.zeros(10**6)), "too large"),
        ("bagging_std_grid", ([2, 30], [-0.1]), "rhos=-0.1, N=30"),
        ("bagging_std_grid", (np.ones(10**6), np.zeros(10**6)), "too large.*memory"),
        ("bagging_accuracy_grid", (np.ones(10**6), np.zeros(10**6)), "too large.*memory"),
        ("bagging_accuracy_grid", (range(1, 10**11), [0.5]), "Ns is too large"),
        ("bagging_accuracy_grid", ([[1]], [0.5]), "Ns must be one-dimensional"),
        ("bagging_accuracy_grid", ([1], [0.5], [2, 3]), "k must be a single number"),
        ("average_correlation", ([[1, 2, 3]],), "at least two of each"),
        ("average_correlation", ([[0.1] * 3, [0.7] * 3],), "every member is constant"),
        ("average_correlation", ([[1, 2], [np.inf, 3]],), r"finite.*position \[1, 0\]"),
        ("average_correlation", ([[1e200, 0], [0, 1]],), "overflows"),
    ],
)
def test_bad_input_is_named(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(theory, name)(*arguments)


AWKWARD = [0, 1, 2, 3, 1000, 10**12, 2**70, -1, 0.5, 5e-324, 1 - 2**-53, np.nan, np.inf, True]
ARGUMENT = st.one_of(
    st.sampled_from(AWKWARD),
    st.lists(st.sampled_from(AWKWARD), max_size=2),
    st.sampled_from([None, "3", 1j, [[1], [2, 3]], pd.array([1, None]), np.datetime64(1, "s")]),
)


@pytest.mark.parametrize("name", [name for name in theory.__all__ if name != "average_correlation"])
@given(
    size=st.sampled_from([1, 2, 1000, 10**12]),
    share=st.floats(0, 1),
    position=st.integers(0, 2),
    awkward=ARGUMENT,
)
def test_awkward_arguments_give_numbers_or_an_error(name, size, share, position, awkward):
    arguments = [size, share, 3]
    arguments[position] = awkward
    try:
        result = getattr(theory, name)(*arguments[name == "min_estimators" :])
    except (TypeError, ValueError) as error:
        assert " must " in str(error) or "members are needed" in str(error)
    else:
        assert np.all(np.isfinite(result) & (result >= 0))
