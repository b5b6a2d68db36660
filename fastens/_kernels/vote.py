"""P[X > N/k] as N varies: the whole grid over N and p, and the N from which it beats p."""

import math

import numpy as np
from numba import float64, int64

from fastens._kernels.binomial import binomial_mass, split_tail
from fastens._kernels.jit import kernel, reads, subroutine, writes

_LONGEST_GAP = 128  # Steps that cost about as much as one direct evaluation.
_LONGEST_WALK = 1024  # Each step adds up to 3e-16 of relative error.


@kernel(reads(float64), float64, writes(float64))
def fill_wake_sizes(ps: np.ndarray, k: float, out: np.ndarray) -> None:
    """The N above which, by Chernoff's bound, each accuracy is under 1e-304 or rounds to 1."""
    for j in range(len(ps)):
        p = ps[j]
        if p == 0 or p == 1:
            out[j] = 0.0
        else:
            divergence = (1 - 1 / k) * (math.log1p(-1 / k) - math.log1p(-p)) - math.log(k * p) / k
            out[j] = (700 if k * p < 1 else 40) / max(divergence, 1e-300)


@subroutine(fastmath={"contract"})
def _step_down(
    n: float, m: float, crosses: bool, ps: np.ndarray, inverses: np.ndarray, state: np.ndarray
) -> None:
    """Move tails and masses from n voters and threshold m to n - 1, and m - 1 if `crosses`."""
    tail, mass = state[1], state[2]
    wrong_share = (n - m) / n
    if crosses:
        right_share = m / n
        for j in range(len(ps)):
            tail[j] += mass[j] * wrong_share
            mass[j] *= right_share * inverses[0, j]
    else:
        for j in range(len(ps)):
            mass[j] *= wrong_share * inverses[1, j]
            tail[j] -= mass[j] * ps[j]


@kernel(
    reads(float64), reads(int64), reads(float64), reads(float64), reads(int64), float64,
    writes(float64, 2),
)  # fmt: skip
def fill_accuracy_rows(
    sizes: np.ndarray,
    rows: np.ndarray,
    ps: np.ndarray,
    wake_sizes: np.ndarray,
    wake_order: np.ndarray,
    k: float,
    out: np.ndarray,
) -> None:
    """Fill `out[rows]`, where `sizes[rows]` and `wake_sizes[wake_order]` both descend.

    The small tail grows as N falls, so a walk in that direction keeps relative accuracy. A
    column sleeps at 0 or 1 until its wake size, so its mass never starts from an underflow.
    """
    state = np.empty((3, len(ps)))
    inverses = np.empty((2, len(ps)))
    whole, tail, mass = state[0], state[1], state[2]
    for j in range(len(ps)):
        whole[j], tail[j], mass[j] = k * ps[j] > 1, 0.0, 0.0
        inverses[0, j], inverses[1, j] = 1 / max(ps[j], 1e-308), 1 / max(1 - ps[j], 1e-308)
    n = start = math.inf
    m, awake = 0.0, 0
    for row in rows:
        size = sizes[row]
        shrunk = 16 * size < min(k, start)  # Below k voters the tail shrinks along with N.
        if n - size > _LONGEST_GAP or start - size > _LONGEST_WALK or shrunk:
            n = start = size
            m, awake = size // k, 0
        while n > size:
            crosses = n == m * k
            _step_down(n, m, crosses, ps, inverses, state)
            n, m = n - 1, m - crosses
        while awake < len(ps) and wake_sizes[wake_order[awake]] >= n:
            j = wake_order[awake]
            whole[j], tail[j] = split_tail(n, ps[j], m, 1e-18)
            mass[j] = binomial_mass(n, ps[j], m)
            awake += 1
        for j in range(len(ps)):
            out[row, j] = max(whole[j] + tail[j], 0.0)  # Subnormal tails can round below 0.


@subroutine()
def _beats_one_voter(n: float, p: float, k: float) -> bool:
    """Whether P[X > n/k] > p. The margin makes exact ties, as at p = 1/2 and n = k = 3, lose."""
    whole, tail = split_tail(n, p, n // k, 0.0)
    return tail - (p - whole) > 1e-14 * abs(tail)


@subroutine()
def _first_winner(loser: float, winner: float, stride: float, p: float, k: float) -> float:
    """Bisect the multiples of `stride` between a size that loses and one that wins."""
    while winner - loser > stride:
        middle = loser + (winner - loser) // (2 * stride) * stride
        if _beats_one_voter(middle, p, k):
            winner = middle
        else:
            loser = middle
    return winner


@kernel(reads(float64), reads(float64), reads(float64), writes(float64))
def fill_needed_voters(ps: np.ndarray, ks: np.ndarray, limits: np.ndarray, out: np.ndarray) -> None:
    """The least N from which P[X > N/k] stays above p > 1/k, or any number past the limit.

    Accuracy rises between multiples of k and dips at each one. The dips themselves rise.
    """
    for i in range(len(out)):
        p, k = ps[i], ks[i]
        if p == 1:
            out[i] = 1
            continue
        loser, winner = 0.0, k
        while loser <= limits[i] and not _beats_one_voter(winner, p, k):
            loser, winner = winner, 2 * winner
        winner = _first_winner(loser, winner, k, p, k)
        out[i] = _first_winner(max(winner - k, 1.0), winner, 1.0, p, k)
