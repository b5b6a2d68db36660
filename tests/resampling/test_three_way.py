import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastens import Spans, three_way_split


def test_random_parts_cover_the_rows_and_follow_the_seed():
    parts = three_way_split(range(100), sizes=(0.5, 0.3, 0.2), random_state=0)
    assert [len(part) for part in parts] == [50, 30, 20]
    assert_array_equal(np.sort(np.concatenate(parts)), range(100))
    assert_array_equal(three_way_split(range(100), random_state=0)[2], parts[2])
    assert set(three_way_split(range(100), random_state=1)[2]) != set(parts[2])


def test_unshuffled_parts_keep_the_order():
    parts = three_way_split(range(10), shuffle=False)
    assert [part.tolist() for part in parts] == [[0, 1, 2, 3, 4, 5], [6, 7], [8, 9]]


def test_stratified_parts_share_a_rare_class():
    labels = np.array(["rare"] * 5 + ["common"] * 95)
    parts = three_way_split(labels, stratify=labels, random_state=0)
    assert [(labels[part] == "rare").sum() for part in parts] == [3, 1, 1]


def test_purging_spares_holdout_b():
    parts = three_way_split(range(20), spans=Spans(range(20), range(2, 22)))
    assert [part.tolist() for part in parts] == [list(range(10)), [12, 13], [16, 17, 18, 19]]


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 30)), max_size=30), st.randoms())
def test_parts_never_overlap_and_ignore_row_order(labels, random):
    start, length = np.array([*((bar, 0) for bar in range(40)), *labels]).T
    spans, order = (
        Spans(start, start + length),
        np.array(random.sample(range(len(start)), len(start))),
    )
    parts = three_way_split(start, spans=spans)
    assert spans.last[parts[0]].max() < start[parts[1]].min()
    assert spans.last[parts[1]].max() < start[parts[2]].min()
    assert_array_equal(parts[2], np.flatnonzero(start >= start[parts[2]].min()))
    for part, shuffled in zip(parts, three_way_split(start, spans=spans[order]), strict=True):
        assert_array_equal(part, np.sort(order[shuffled]))


@pytest.mark.parametrize(
    ("n_rows", "options", "message"),
    [
        (0, {}, "the training part is empty"),
        (2, {}, "holdout B is empty"),
        (10, {"sizes": (0.5, 0.5)}, "three shares"),
        (10, {"sizes": (0.5, 0.5, 0)}, "share for holdout B"),
        (10, {"sizes": (0.5, 0.2, 0.2)}, "sum to 1"),
        (10, {"stratify": [1, 2]}, "stratify has 2 rows"),
        (10, {"spans": Spans([0] * 10, [1] * 10)}, "holdout A is empty.*no whole date"),
        (10, {"spans": Spans(range(10), range(3, 13))}, "holdout A is empty: all its labels"),
    ],
)
def test_bad_input_names_the_cause(n_rows, options, message):
    with pytest.raises(ValueError, match=message):
        three_way_split(np.empty(n_rows), **options)
