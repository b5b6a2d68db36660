from dataclasses import dataclass

import numpy as np
import pytest

from fastens import Spans
from fastens.resampling.evidence import LEAST_SHRINKAGE, Evidence, climb
from fastens.resampling.pilot_blocks import PilotBlocks


def evidence_for(slope, noise, seed=0):
    rng = np.random.default_rng(seed)
    moves = rng.normal(size=(20, 50))
    labels = slope * moves + noise * rng.normal(size=moves.shape)
    return Evidence((moves * labels).sum(axis=1), (moves**2).sum(axis=1)), moves, labels


def test_gains_are_the_fall_in_squared_error():
    evidence, moves, labels = evidence_for(0.6, 1)
    falls = [(labels**2 - (labels - share * moves) ** 2).sum(axis=1) for share in (0.3, 0.5, 1)]
    assert evidence.gains(0.3) == pytest.approx(falls[0])
    assert Evidence.of_gains(falls[1], falls[2]).gains(0.3) == pytest.approx(falls[0])


def test_a_certain_slope_is_kept_and_a_chance_one_is_not():
    assert evidence_for(0.6, 0.1)[0].shrinkage() == pytest.approx(0.6, abs=0.02)
    assert evidence_for(1.5, 0.1)[0].shrinkage() == 1
    on_noise = [evidence_for(0, 10, seed)[0].shrinkage() for seed in range(100)]
    assert np.mean(np.equal(on_noise, LEAST_SHRINKAGE)) > 0.8


@dataclass
class Step:
    gain: float
    is_cheap: bool = False


@pytest.mark.parametrize(
    ("steps", "best", "n_tried"),
    [
        ([Step(1), Step(3), Step(1), Step(9)], 1, 3),  # A clear loss ends the climb.
        ([Step(1), Step(0), Step(0, True), Step(9, True)], 3, 4),  # Not while steps are cheap.
        ([Step(1), Step(0.99), Step(3)], 2, 3),  # Nor does one step without progress.
        ([Step(1), Step(1.01)], 0, 2),  # A lead within the noise is not taken.
    ],
)
def test_climbing(steps, best, n_tried):
    tried = []

    def trial(step):
        tried.append(step)
        gains = step.gain + 0.5 * np.roll([1, -1] * 5, len(tried))
        return step, Evidence(gains / 2, np.zeros(10), shrinks=False)

    assert climb(steps, trial)[0] is steps[best]
    assert len(tried) == n_tried


def test_pilots_train_on_nothing_that_overlaps_what_they_score():
    rng = np.random.default_rng(0)
    start = rng.integers(1_000, size=600)
    end, weights = start + rng.integers(30, size=600), rng.integers(3, size=600).astype(float)
    blocks = PilotBlocks(Spans(start, end), weights, embargo=5)
    assert np.array_equal(np.sort(np.concatenate(blocks.scored)), np.flatnonzero(weights))
    for turn, scored in enumerate(blocks.scored):
        meets = (start[:, None] <= end[scored] + 5) & (start[scored] <= end[:, None])
        assert np.array_equal(blocks.drawable(turn), ~meets.any(axis=1) & (weights > 0))
