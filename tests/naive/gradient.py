"""Textbook gradient boosting: every split of every leaf is tried on the rows themselves."""

import numpy as np
from scipy.special import expit, softmax, xlogy


def lower_quantile(values, weights, share):
    order = np.argsort(values)
    return values[order][np.argmax(np.cumsum(weights[order]) >= share * weights.sum())]


def candidate_sides(column, categorical, pulls, curvatures):
    """Masks of the rows that go left."""
    if categorical:  # The best subset is a run of the levels in the order of their means.
        column = np.nan_to_num(column, nan=-1)
        means = {v: pulls[column == v].sum() / curvatures[column == v].sum() for v in set(column)}
        column = np.array([means[v] for v in column])
    missing = np.isnan(column)
    for value in np.unique(column[~missing]):
        yield column <= value
        if missing.any():
            yield (column <= value) | missing


def grow(X, pulls, curvatures, max_leaves, max_depth, min_leaf, l2, categorical=()):
    """The rows of each leaf of a best-first tree."""

    def score(rows):
        return pulls[rows].sum() ** 2 / (curvatures[rows].sum() + l2)

    def with_best_split(rows, depth):
        best = 0.0, None
        for j in range(X.shape[1] if depth < max_depth else 0):
            for left in candidate_sides(
                X[rows, j], j in categorical, pulls[rows], curvatures[rows]
            ):
                if min_leaf <= left.sum() <= len(rows) - min_leaf:
                    gain = score(rows[left]) + score(rows[~left]) - score(rows)
                    best = (gain, left) if gain > best[0] + 1e-12 * score(rows) else best
        return *best, rows, depth

    leaves = [with_best_split(np.arange(len(X)), 0)]
    while len(leaves) < max_leaves and any(leaf[1] is not None for leaf in leaves):
        _, left, rows, depth = leaves.pop(np.argmax([leaf[0] for leaf in leaves]))
        leaves += [with_best_split(rows[side], depth + 1) for side in (left, ~left)]
    return [leaf[2] for leaf in leaves]


def first_scores(loss, y, weights, quantile):
    mean = np.average(y, weights=weights)
    if loss == "multinomial":
        logs = np.log(np.bincount(y, weights))
        return logs - logs.mean()
    if loss in ("absolute_error", "huber", "quantile"):
        return [lower_quantile(y, weights, quantile if loss == "quantile" else 0.5)]
    return [
        np.log(mean / (1 - mean))
        if loss == "binomial"
        else np.log(mean)
        if loss == "poisson"
        else mean
    ]


def derivatives(loss, y, scores, weights, quantile):
    """Each row's negative gradient, Hessian and loss. The first two have a column an output."""
    if loss == "multinomial":
        p, k = softmax(scores, axis=1), scores.shape[1]
        return np.eye(k)[y] - p, p * (1 - p) * k / (k - 1), -np.log(p[np.arange(len(y)), y])
    y, ones = y[:, None], np.ones_like(scores)
    error = y - scores
    if loss == "binomial":
        p = expit(scores)
        return y - p, p * (1 - p), -np.log(np.where(y, p, 1 - p))
    if loss == "poisson":
        mean = np.exp(scores)
        return y - mean, mean, 2 * (xlogy(y, y / mean) - y + mean)
    if loss == "absolute_error":
        return np.sign(error), ones, abs(error)
    if loss == "quantile":
        slope = quantile * (error > 0) + (quantile - 1) * (error < 0)
        return slope, ones, slope * error
    if loss == "huber":
        width = lower_quantile(abs(error[:, 0]), weights, quantile)
        inner = np.minimum(abs(error), width)
        return np.clip(error, -width, width), ones, inner * (abs(error) - inner / 2)
    return error, ones, error**2


def boost(X, y, weights, loss, n_rounds, rate, quantile=None, l2=0.0, **tree):
    """The training rows' scores after the last round, and the mean loss before each round."""
    weights = weights / weights.mean()
    scores, losses = np.tile(first_scores(loss, y, weights, quantile), (len(y), 1)), []
    for _ in range(n_rounds):
        pulls, curvatures, row_losses = derivatives(loss, y, scores, weights, quantile)
        losses.append(np.average(row_losses.ravel(), weights=weights))
        for k in range(scores.shape[1]):
            g, h, errors = weights * pulls[:, k], weights * curvatures[:, k], y - scores[:, k]
            for rows in grow(X, g, h, l2=l2, **tree):
                step = g[rows].sum() / (h[rows].sum() + l2)
                if loss in ("absolute_error", "huber", "quantile"):
                    own = errors[rows], weights[rows]
                    step = lower_quantile(*own, quantile if loss == "quantile" else 0.5)
                    if loss == "huber":
                        width = abs(pulls).max()
                        step += np.average(np.clip(own[0] - step, -width, width), weights=own[1])
                    step *= own[1].sum() / (own[1].sum() + l2)
                scores[rows, k] += rate * step
    return scores, losses
