"""Bagged SVMs on a million rows, beside one SVM given the same time. Prints a Markdown table."""

import time

import numpy as np
from sklearn.svm import SVC

from fastens import BaggingClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(1_010_000, 20))
signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * (X[:, 3] ** 2 - 1)
y = signal + 0.5 * rng.normal(size=len(X)) > 0
test, train = slice(10_000), slice(10_000, None)


def timed(model, rows):
    started = time.perf_counter()
    model.fit(X[train][:rows], y[train][:rows])
    fitted = time.perf_counter()
    accuracy = model.score(X[test], y[test])
    return fitted - started, time.perf_counter() - fitted, accuracy


print("| Model | Rows a fit | Fit, s | Predict, s | Accuracy |\n|---|---|---|---|---|")
single_rows, single = 2000, timed(SVC(), 2000)
for n_members in 1, 10, 30, 100:
    bagger = BaggingClassifier(SVC(), n_members, max_samples=2000, n_jobs=1, random_state=0)
    if n_members == 1:
        timed(bagger, None)  # Loads the kernels.
    bagged = timed(bagger, None)
    while single[0] < 0.9 * bagged[0]:  # The fit's time is about quadratic in the rows.
        single_rows = int(round(single_rows * (bagged[0] / single[0]) ** 0.45, -2))
        single = timed(SVC(), single_rows)
    for name, rows, figures in (
        (f"{n_members} bagged", 2000, bagged),
        ("One SVC", single_rows, single),
    ):
        print("| {} | {:,} | {:.2f} | {:.2f} | {:.3f} |".format(name, rows, *figures))
