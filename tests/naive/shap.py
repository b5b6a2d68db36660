"""Shapley values by their definition, and forest quantiles by sorting everything."""

from itertools import combinations
from math import comb

import numpy as np


def shapley(worth, n_features):
    """Features x columns, for `worth(known)` of each set of features. And the worth of none."""
    everyone = range(n_features)
    sets = [frozenset(s) for size in range(n_features + 1) for s in combinations(everyone, size)]
    table = {known: np.asarray(worth(known), float) for known in sets}
    values = [
        sum(
            (table[known | {feature}] - table[known])
            / (n_features * comb(n_features - 1, len(known)))
            for known in sets
            if feature not in known
        )
        for feature in everyone
    ]
    return np.array(values), table[frozenset()]


def expectation(tree, leaf_values, row, known):
    """A tree's mean output if only the `known` features of `row` are, by the leaves' weights."""
    ends = np.cumsum(tree.level_counts, dtype=int)
    categorical = np.flatnonzero(np.isnan(tree.thresholds)).tolist()
    listed = dict(zip(categorical, np.split(tree.levels, ends), strict=False))

    def visit(node):
        split = int(tree.links[node])
        if split < 0:
            return leaf_values[~split], float(tree.weights[~split])
        (left, a), (right, b) = visit(2 * split + 1), visit(2 * split + 2)
        value = row[tree.features[split]]
        if tree.features[split] not in known:
            return (a * left + b * right) / (a + b), a + b
        if np.isnan(value):
            goes_left = tree.missing_left[split]
        else:
            goes_left = (
                value in listed[split] if split in listed else value <= tree.thresholds[split]
            )
        return left if goes_left else right, a + b

    return visit(0)[0]


def pooled_quantiles(groups, levels):
    """Quantiles of groups of targets that each weigh the same. Exact ties take the middle."""
    copies = np.lcm.reduce([len(group) for group in groups])
    pooled = np.sort(np.concatenate([np.repeat(g, copies // len(g)) for g in groups]))
    places = np.round(np.asarray(levels) * len(pooled), 6)
    low = np.clip(np.ceil(places).astype(int) - 1, 0, len(pooled) - 1)
    return (pooled[low] + pooled[np.minimum(places.astype(int), len(pooled) - 1)]) / 2
