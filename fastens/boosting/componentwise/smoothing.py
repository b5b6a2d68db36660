"""The algebra of P-splines: each feature's penalty, and its penalised least-squares fit.

Coefficients are rotated into directions that are orthogonal on the training rows: a constant and
a line, which the second-difference penalty leaves alone, then bends of unit penalty. A bend whose
weighted sum of squares is d is shrunk by s = d / (d + penalty), and counts as 2s - s^2 degrees of
freedom. Nothing is inverted, so empty cells and features with few values need no special case.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fastens.boosting.losses import Floats

# Row b: the coefficients of 1, t, t^2 and t^3 in the b-th B-spline that reaches into a cell.
_PIECES = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6

# Below this share of the largest possible sum of squares, a direction is rounding noise.
_NOISE = 1e-12


@cache
def basis_cubics(n_cells: int) -> Floats:
    """Row b holds B-spline b's cubic in every cell; shape (n_cells + 3, n_cells * 4)."""
    cubics = np.zeros((n_cells + 3, n_cells, 4))
    for cell in range(n_cells):
        cubics[cell : cell + 4, cell] = _PIECES
    return cubics.reshape(n_cells + 3, -1)


@dataclass(frozen=True)
class Smoothers:
    """Every feature's fit. Arrays are indexed by feature, then by direction."""

    directions: Floats  # As B-spline coefficients.
    slopes: Floats  # A direction's coefficient per unit of its product with the residuals.
    gains: Floats  # The fall in squared error per squared unit of that product.
    penalties: Floats

    def best_fit(self, products: Floats) -> tuple[int, Floats]:
        """The feature that fits best and its coefficients, from each basis's residual products."""
        along = (self.directions @ products[:, :, None])[:, :, 0]
        best = int(np.vecdot(along * self.gains, along).argmax())
        return best, (along[best] * self.slopes[best]) @ self.directions[best]


def fit_smoothers(weight_moments: Floats, degrees_of_freedom: float) -> Smoothers:
    """The smoothers for sums of w t^k indexed by feature, cell and k, for k up to 6."""
    directions, squares = _orthogonal_directions(_gram_matrices(weight_moments))
    penalties = _penalties(squares[:, 2:], degrees_of_freedom - 2)
    penalised = squares.copy()
    penalised[:, 2:] += penalties[:, None]
    slopes = np.divide(1, penalised, out=np.zeros_like(squares), where=penalised > 0)
    return Smoothers(directions, slopes, slopes * (2 - squares * slopes), penalties)


def _gram_matrices(weight_moments: Floats) -> Floats:
    n_features, n_cells, _ = weight_moments.shape
    blocks = _PIECES @ weight_moments[:, :, np.add.outer(range(4), range(4))] @ _PIECES.T
    gram = np.zeros((n_features, n_cells + 3, n_cells + 3))
    for cell in range(n_cells):
        gram[:, cell : cell + 4, cell : cell + 4] += blocks[:, cell]
    return gram


def _orthogonal_directions(gram: Floats) -> tuple[Floats, Floats]:
    """The directions and their weighted sums of squares, which are 0 where the data has none."""
    index = np.arange(gram.shape[1], dtype=np.float64)
    hinges = np.maximum(index - index[1:-1, None], 0)  # Each has one second difference, of 1.
    directions = np.tile(np.vstack([np.ones_like(index), index, hinges]), (len(gram), 1, 1))
    noise = _NOISE * gram.sum(axis=(1, 2)) * len(index) ** 2
    squares = np.empty(gram.shape[:2])
    for k in (0, 1):
        products = directions[:, k:] @ (gram @ directions[:, k, :, None])
        squares[:, k] = products[:, 0, 0]
        divisor = np.where(squares[:, k] > noise, squares[:, k], np.inf)
        directions[:, k + 1 :] -= products[:, 1:] / divisor[:, None, None] * directions[:, [k]]
    bends = directions[:, 2:]
    squares[:, 2:], rotation = np.linalg.eigh(bends @ gram @ bends.mT)
    directions[:, 2:] = rotation.mT @ bends
    squares[squares <= noise[:, None]] = 0
    return directions, squares


def _penalties(squares: Floats, wanted: float) -> Floats:
    """The penalties that leave the bends `wanted` degrees of freedom, by bisection.

    A feature with too few bends for that gets half a degree less than it has, and one with none
    gets an infinite penalty.
    """
    n_bends = np.count_nonzero(squares, axis=1)
    targets = np.where(n_bends > wanted, wanted, n_bends - 0.5)
    log_penalties = np.zeros(len(squares))
    for step in 2.0 ** np.arange(6, -40, -1):
        lost = 1 / (1 + squares * np.exp(-log_penalties)[:, None])
        too_free = squares.shape[1] - np.vecdot(lost, lost) > targets
        log_penalties += np.where(too_free, step, -step)
    return np.where(n_bends > 0, np.exp(log_penalties), np.inf)
