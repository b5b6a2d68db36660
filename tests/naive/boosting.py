"""Textbook boosting, with dense matrices and no shortcuts."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import brentq


def componentwise(smoothers, y, weights, start, n_rounds, rate=0.1):
    """Squared-error boosting with one hat matrix a candidate: the fit and the choices."""
    fitted, chosen = np.zeros(len(y)) + start, []
    for _ in range(n_rounds):
        fits = [hat @ (y - fitted) for hat in smoothers]
        chosen.append(int(np.argmin([weights @ (y - fitted - fit) ** 2 for fit in fits])))
        fitted = fitted + rate * fits[chosen[-1]]
    return fitted, chosen


def line_hat(column, weights):
    return np.outer(column, column * weights) / (weights @ column**2)


def spline_hat(column, weights, n_knots, degrees_of_freedom):
    knots = column.min() + np.ptp(column) / (n_knots + 1) * np.arange(-3, n_knots + 5)
    basis = BSpline.design_matrix(column, knots, 3, extrapolate=True).toarray()
    differences = np.diff(np.eye(n_knots + 4), 2, axis=0)

    def hat(log_penalty):
        penalty = np.exp(log_penalty) * differences.T @ differences
        return basis @ np.linalg.solve(basis.T * weights @ basis + penalty, basis.T * weights)

    def excess(log_penalty):
        smoother = hat(log_penalty)
        return np.trace(2 * smoother - smoother @ smoother) - degrees_of_freedom

    return hat(brentq(excess, -10, 20))


def weighted_median(values, weights):
    order = np.argsort(values)
    return values[order][np.argmax(np.cumsum(weights[order]) >= weights.sum() / 2)]


def adaboost_r2(make_member, X, y, n_members, rate):
    """Drucker's algorithm, passing weights: the members, their weights and the rows' weights."""
    rows, members, weights = np.full(len(y), 1 / len(y)), [], []
    for _ in range(n_members):
        member = make_member().fit(X, y, sample_weight=rows / rows.mean())
        losses = np.abs(member.predict(X) - y)
        losses /= losses.max()
        error = rows @ losses
        if error >= 0.5:
            break
        beta = error / (1 - error)
        members.append(member)
        weights.append(rate * np.log(1 / beta))
        rows = rows * beta ** (rate * (1 - losses))
        rows /= rows.sum()
    return members, np.array(weights), rows
