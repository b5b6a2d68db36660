"""Vote accuracies from their definitions, in exact or 40-digit arithmetic."""

import math
from fractions import Fraction
from itertools import product

import mpmath


def binomial_tail(n, p, m):
    """P[X > m], summing masses outward from the threshold until they no longer count."""
    with mpmath.workdps(40):
        p = mpmath.mpf(p)
        upward = m + 1 >= n * p
        x = m + 1 if upward else m
        mass = mpmath.binomial(n, x) * p**x * (1 - p) ** (n - x)
        odds, total = p / (1 - p), 0
        while mass > total * 1e-20:
            total += mass
            mass *= odds * (n - x) / (x + 1) if upward else x / (odds * (n - x + 1))
            x += 1 if upward else -1
        return float(total if upward else 1 - total)


def exact_accuracy(n, p, k):
    """P[X > n/k] as a fraction."""
    p = Fraction(p)
    return sum(math.comb(n, x) * p**x * (1 - p) ** (n - x) for x in range(n // k + 1, n + 1))


def plurality_by_enumeration(n, p, k):
    """Goes through every way in which n members can vote. Class 0 is right."""
    total = 0.0
    for votes in product(range(k), repeat=n):
        counts = [votes.count(label) for label in range(k)]
        if counts[0] == max(counts):
            chance = p ** counts[0] * ((1 - p) / (k - 1)) ** (n - counts[0])
            total += chance / counts.count(counts[0])
    return total


def plurality_by_counting(n, p, k):
    """Counts, in whole numbers, the ways in which the wrong votes leave the right class on top."""
    p, total = Fraction(p), Fraction(0)
    for right in range(1, n + 1):
        ways = {(n - right, 0): 1}  # By (votes still to place, rivals tied with the right class).
        for _ in range(k - 1):
            following = {}
            for (left, tied), count in ways.items():
                for votes in range(min(left, right) + 1):
                    key = (left - votes, tied + (votes == right))
                    following[key] = following.get(key, 0) + count * math.comb(left, votes)
            ways = following
        wins = sum(Fraction(count, tied + 1) for (left, tied), count in ways.items() if not left)
        total += wins * math.comb(n, right) * p**right * ((1 - p) / (k - 1)) ** (n - right)
    return float(total)
