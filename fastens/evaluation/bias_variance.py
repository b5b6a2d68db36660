"""Splits a learner's loss into bias, variance and noise by refitting it on resampled data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from fastens._checks.limits import MAX_MEMBERS, MAX_TABLE_CELLS
from fastens._checks.scalars import check_choice, check_int
from fastens._checks.seeds import child_seed, root_seed
from fastens._data.dask_collections import computed
from fastens._data.dataset import Dataset
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels, regression_targets
from fastens._engine.runner import run
from fastens._kernels.bags import draw_uniform
from fastens.evaluation.uncertainty import independent_blocks
from fastens.learners.any_learner import AnyLearner
from fastens.learners.predictions import predict_member
from fastens.learners.small_fits import threads_for
from fastens.learners.tree_learner import TreeLearner
from fastens.resampling.plan import Draw, Plan


@dataclass(frozen=True, repr=False)
class BiasVariance:
    """The parts of a learner's loss, each a mean over the test rows.

    The main prediction is the mean over the rounds, or the most common class.

    Attributes
    ----------
    kind : {"squared", "0-1"}
        The loss that was split.
    loss : float
        Of one round's predictions against `y_test`.
    bias : float
        Loss of the main prediction against `truth`, or else against `y_test`. Under squared
        loss this is the squared bias.
    variance : float
        Loss of one round's predictions against the main prediction.
    noise : float or None
        Loss of `truth` against `y_test`. None without `truth`: `bias` then includes it.
    net_variance : float
        `loss` less the main prediction's loss: what averaging the rounds would save. Under
        squared loss it equals `variance`. Under 0-1 loss it is smaller, and may be negative,
        because straying from a wrong main prediction can be right.
    """

    kind: str
    loss: float
    bias: float
    variance: float
    noise: float | None
    net_variance: float

    @property
    def bias_includes_noise(self) -> bool:
        """Whether no `truth` was given."""
        return self.noise is None

    def __repr__(self) -> str:
        bias = f"bias {self.bias:.4g}" + " (includes noise)" * self.bias_includes_noise
        variance = f"variance {self.variance:.4g}"
        if self.kind == "0-1":
            variance += f" (net {self.net_variance:.4g})"
        noise = "" if self.noise is None else f", noise {self.noise:.4g}"
        return f"<BiasVariance: {self.kind} loss {self.loss:.4g}, {bias}, {variance}{noise}>"


@dataclass(frozen=True)
class _Resamples:
    """Each round draws as many blocks as there are, with replacement."""

    n_rounds: int
    seed: int
    rows: NDArray[np.intp]
    block_of_row: NDArray[np.intp]
    as_weights: bool  # Give each drawn row once, with its count as its weight.

    def __len__(self) -> int:
        return self.n_rounds

    def __getitem__(self, index: int) -> Draw:
        seed = child_seed(self.seed, index)
        n_blocks = int(self.block_of_row.max()) + 1
        drawn = np.empty(n_blocks, np.int64)
        draw_uniform(n_blocks, child_seed(seed, 0), drawn)
        counts = np.bincount(drawn, minlength=n_blocks)[self.block_of_row]
        if self.as_weights:
            return Draw(self.rows[counts > 0], counts[counts > 0], seed=seed)
        return Draw(np.repeat(self.rows, counts), seed=seed)


def bias_variance(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    n_rounds: int = 200,
    truth: Any = None,
    loss: str = "auto",
    sample_weight: Any = None,
    spans: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> BiasVariance:
    """Split a learner's test loss into bias, variance and noise. Bagging removes only variance.

    Parameters
    ----------
    estimator : estimator
        A copy, with a seed of its own, is fitted on each bootstrap sample of the training rows.
    X_train, y_train, X_test, y_test : array-like
        The training and test rows. Their labels should not overlap in time. Every round
        predicts all of X_test, so that is read into memory if it is a Dask collection.
    n_rounds : int, default=200
        Number of bootstrap samples.
    truth : array-like, optional
        The noiseless target of each test row. Without it, bias includes the noise.
    loss : {"auto", "squared", "0-1"}, default="auto"
        "auto" is 0-1 loss for classifiers and squared loss otherwise.
    sample_weight : array-like, optional
        Fit weights of the training rows.
    spans : Spans or t1 Series, optional
        Spans of the training rows. Rounds then draw whole blocks of time, since single rows
        with near-twins would understate the variance.
    random_state : int, RandomState or Generator, optional
        Seeds the samples and the copies.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : int
        Show a progress bar.

    Returns
    -------
    BiasVariance
        With `loss`, `bias`, `variance` and `noise`.

    References
    ----------
    Domingos (2000), A unified bias-variance decomposition.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] ** 2
    >>> result = bias_variance(Ridge(), X[:99], y[:99], X[99:], y[99:], n_rounds=20, random_state=0)
    >>> result.bias > 5 * result.variance  # A line cannot bend, and bagging will not teach it to.
    True
    """
    estimator = clone(estimator)
    n_rounds = check_int("n_rounds", n_rounds, 2, MAX_MEMBERS)
    if check_choice("loss", loss, ("auto", "squared", "0-1")) == "auto":
        loss = "0-1" if is_classifier(estimator) else "squared"
    train = _dataset("X_train and y_train", X_train, y_train, sample_weight, spans)
    rows = np.arange(len(train)) if train.weights is None else np.flatnonzero(train.weights)
    blocks = np.arange(len(rows)) if train.spans is None else independent_blocks(train.spans[rows])
    if train.spans is not None and not blocks.any():
        raise ValueError("spans all start together, so there are no blocks of time to resample")
    as_weights = train.weights is None and _weights_equal_repeats(estimator)
    plan = _Resamples(n_rounds, root_seed(random_state), rows, blocks, as_weights)
    return decompose(estimator, train, plan, X_test, y_test, loss, truth, n_jobs, verbose)


def _weights_equal_repeats(estimator: Any) -> bool:
    """True of our trees while no rule counts rows. They then have a third fewer rows."""
    if not TreeLearner.suits(estimator):
        return False
    return bool(estimator.min_samples_leaf == 1 and estimator.min_samples_split == 2)


def decompose(
    estimator: Any,
    train: Dataset,
    plan: Plan[Draw],
    X_test: Any,
    y_test: Any,
    loss: str,
    truth: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> BiasVariance:
    """The parts of the "squared" or "0-1" loss, over one fit for each draw of `plan`."""
    squared = loss == "squared"
    test = _dataset("X_test and y_test", computed(X_test), y_test, numeric=squared)
    target = test.y
    if truth is not None:
        target = _dataset("X_test and truth", test.X, truth, numeric=squared).y
    if target.shape != test.y.shape or train.y.shape[1:] != test.y.shape[1:]:
        raise ValueError("y_train, y_test and truth must have the same number of columns")
    check_int("n_rounds times the size of y_test", len(plan) * test.y.size, 1, MAX_TABLE_CELLS)
    classes = None if squared else _classes(train.y, test.y, target)
    learner = AnyLearner(estimator, allow_one_class=True)

    def fit_and_predict(data: Dataset, draw: Draw) -> NDArray[Any]:
        predicted = predict_member(learner(data, draw), test.X).reshape(test.y.shape)
        if classes is not None:
            return _codes(classes, predicted)
        if not np.isfinite(values := predicted.astype(np.float64)).all():
            raise ValueError("squared loss needs an estimator that predicts finite numbers")
        return values

    n_jobs = threads_for([estimator], train.X, n_jobs)
    rounds = run(fit_and_predict, train, plan, n_jobs=n_jobs, verbose=verbose, unit="round")
    if classes is None:
        main = sum(rounds, np.zeros(test.y.shape)) / len(rounds)
        return _parts(loss, rounds, main, test.y, target, truth is not None)
    observed, target = _codes(classes, test.y), _codes(classes, target)
    return _parts(loss, rounds, _mode(rounds, len(classes)), observed, target, truth is not None)


def _dataset(names: str, *inputs: Any, numeric: bool = False) -> Dataset:
    """A dataset whose errors say which of the several X and y they are about."""
    try:
        data = make_dataset(*inputs)
        y = data.y[:, 0] if data.y.shape[1:] == (1,) else data.y
        y = regression_targets(y, multi_output=True) if numeric else y
    except ValueError as error:
        raise ValueError(f"in {names}: {error}") from error
    return replace(data, y=y)


def _classes(y_train: NDArray[Any], *others: NDArray[Any]) -> NDArray[Any]:
    """The sorted classes, including any that only test rows have."""
    known, *tested = (encode_labels(labels.ravel())[0] for labels in (y_train, *others))
    for seen in tested:
        if isinstance(seen[0], str) != isinstance(known[0], str):
            ours, theirs = known.item(0), seen.item(0)
            raise ValueError(f"y_train has labels like {ours!r}, but the test rows {theirs!r}")
    return np.unique(np.concatenate([known, *tested]))


def _codes(classes: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.int32]:
    """Each label's position among the classes."""
    codes = np.searchsorted(classes, labels)
    if not (classes.take(codes, mode="clip") == labels).all():
        raise ValueError("0-1 loss needs an estimator that predicts the classes of y_train")
    return np.asarray(codes, np.int32)


def _mode(rounds: list[NDArray[Any]], n_classes: int) -> NDArray[np.intp]:
    """The most common class of each row; a tie goes to the first."""
    cells = np.arange(rounds[0].size)
    votes = np.zeros((len(cells), n_classes), np.int32)
    for predicted in rounds:
        votes[cells, predicted.ravel()] += 1
    return np.asarray(votes.argmax(axis=1).reshape(rounds[0].shape))


def _parts(
    kind: str, rounds: list[NDArray[Any]], main: Any, observed: Any, target: Any, separate: bool
) -> BiasVariance:
    def loss(first: NDArray[Any], second: NDArray[Any]) -> float:
        losses = (first - second) ** 2 if kind == "squared" else first != second
        return float(losses.sum() / losses.size)

    total = float(np.mean([loss(predicted, observed) for predicted in rounds]))
    variance = float(np.mean([loss(predicted, main) for predicted in rounds]))
    net_variance = variance if kind == "squared" else total - loss(main, observed)
    noise = loss(target, observed) if separate else None
    return BiasVariance(kind, total, loss(main, target), variance, noise, net_variance)
