"""Single decision trees with scikit-learn's parameters."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._checks.limits import MAX_TREE_ROWS
from fastens._checks.scalars import check_int
from fastens._checks.seeds import root_seed
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels, regression_targets
from fastens._engine.fitting import atomic_fit
from fastens._engine.lazy import lazy_on_dask
from fastens._engine.saving import Saveable
from fastens.tree.class_weights import weigh_classes
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.export import sklearn_estimator, sklearn_tree
from fastens.tree.features import FittedColumns, check_features
from fastens.tree.grower import Grower, bin_for_growing, channel_numbers
from fastens.tree.leaf_targets import LeafTargets
from fastens.tree.rules import feature_count, make_rules
from fastens.tree.structure import Tree

# A token that is replaced whenever any estimator gets another tree. While it stays the same, an
# ensemble need not look at its members, which would take a fifth of a one-row prediction.
LATEST_CHANGE = [object()]


class BaseTree(Saveable, MultiOutputMixin, BaseEstimator):
    """What classification and regression trees share."""

    categorical_features: Any
    max_features: Any
    random_state: Any
    n_features_in_: int
    structure_: Tree
    leaf_targets_: LeafTargets  # Only in a regression forest.

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("structure_", "__dict__"):  # A fit replaces all attributes at once.
            LATEST_CHANGE[0] = object()

    def grower(
        self,
        X: Any,
        weights: NDArray[np.float64] | None = None,
        n_classes: tuple[int, ...] = (),
        n_outputs: int = 1,
        n_jobs: int | None = None,
        model: Any = None,
    ) -> Grower:
        """A grower of trees with these parameters, on the bins of a checked X.

        `model` has recorded X's names and categories. Without it, X holds unnamed numbers.
        """
        if model is None:
            model = FittedColumns()
            model.n_features_in_ = X.shape[1]
        rules = make_rules(self, model, X.shape[0], n_classes, n_outputs)
        return Grower(bin_for_growing(X, weights, rules, n_jobs), rules)

    def with_tree(self, tree: Tree, n_features: int, classes: Any = None) -> Self:
        """A fitted copy of this estimator that holds `tree`. Classes are numbers by default."""
        fitted = object.__new__(type(self))
        fitted.__dict__.update(vars(self), n_features_in_=n_features, structure_=tree)
        if classes is not None:
            fitted._classes = classes
        return fitted

    def _fit_tree(self, X: Any, y: NDArray[Any], weights: Any, n_classes: tuple[int, ...]) -> None:
        X = check_features(self, X, reset=True)
        grower = self.grower(X, weights, n_classes, y.size // len(y), model=self)
        self.structure_ = grower.grow(y, weights, seed=root_seed(self.random_state))

    @property
    def ensemble_(self) -> TreeEnsemble:
        """The tree as an ensemble of one, which predicts from checked features."""
        tree = self._fitted_tree()
        if "ensemble" not in tree.views:
            # It holds a copy, so that the tree and its view form no cycle that outlives them.
            tree.views["ensemble"] = TreeEnsemble([replace(tree)])
        ensemble: TreeEnsemble = tree.views["ensemble"]
        return ensemble

    def _leaf_values(self, X: Any) -> NDArray[np.float64]:
        return self.ensemble_.predict(check_features(self, X, reset=False))

    def _fitted_tree(self) -> Tree:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.structure_

    @lazy_on_dask
    def apply(self, X: Any) -> NDArray[np.intp]:
        """The leaf that each row reaches, as a node number of `tree_`."""
        return self.ensemble_.nodes(check_features(self, X, reset=False))[:, 0]

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self._fitted_tree().depth()

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self._fitted_tree().n_leaves

    def to_sklearn(self) -> Any:
        """A scikit-learn tree with the same predictions for the training rows and any float32 X.

        Raises
        ------
        ValueError
            If a feature is categorical, or is split more finely than float32 can.
        """
        self._fitted_tree()
        return sklearn_estimator(self)

    @property
    def n_outputs_(self) -> int:
        """The number of columns of y."""
        return self._fitted_tree().n_outputs

    @property
    def max_features_(self) -> int:
        """The number of features drawn at each node."""
        return feature_count(self.max_features, self.n_features_in_)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the fall in impurity."""
        return self._fitted_tree().importances(self.n_features_in_)

    @property
    def tree_(self) -> Any:
        """The nodes in scikit-learn's layout, built on first use. Changing them has no effect."""
        views = self._fitted_tree().views
        if len(self.structure_.level_counts):
            raise AttributeError("a tree with categorical splits has no tree_; see structure_")
        if "sklearn" not in views:
            views["sklearn"] = sklearn_tree(self.structure_, self.n_features_in_)
        return views["sklearn"]

    def __sklearn_is_fitted__(self) -> bool:
        return "structure_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class DecisionTreeClassifier(ClassifierMixin, BaseTree):
    """A classification tree that searches binned features.

    NaN goes to whichever side of a split gains more, or to the larger side where training saw
    none. A category that training never saw counts as missing.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}
        The impurity that splits reduce. The last two are the same.
    splitter : {"best", "random"}
        Whether each drawn feature is searched, or gets one cut at random as in extra trees.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that is split, and in a leaf: counts, or fractions of the rows.
    min_weight_fraction_leaf : float
        The least share of the weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None
        Features drawn at each node; more are drawn while none can be split. None is all.
    max_leaf_nodes : int, optional
        Grow the best splits first, up to this many leaves.
    min_impurity_decrease : float
        The least fall in impurity for a split, weighted by its node's share of the weight.
    monotonic_cst : list or dict, optional
        1 makes the prediction rise with a feature, -1 fall, and 0 leaves it free. A dict's keys
        are column names or positions. y must be one column, of numbers or of two classes.
    categorical_features : "from_dtype", list or None
        By default, a frame's columns of categories or text. A list holds names, positions or a
        boolean for each column.
    max_bins : int, optional
        Cut each feature into at most so many bins, from 2 to 255. By default, splits are almost
        as fine as those of an exhaustive search.
    class_weight : dict, list of dicts or "balanced", optional
        Multiplies the rows' weights. Several outputs take a dict each.
    random_state : int, RandomState or Generator, optional
        Draws the features and any random cuts. Their order decides between equally good splits.

    Attributes
    ----------
    classes_ : ndarray or list of ndarray
        The sorted labels, by output if there are several.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if X had string column names.
    categories_ : dict
        The levels of each categorical column, by position. Only if there are any.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastens import DecisionTreeClassifier
    >>> X = pd.DataFrame({"sector": ["banks", "energy", "retail", "energy"]})
    >>> tree = DecisionTreeClassifier().fit(X, ["down", "up", "down", "up"])
    >>> tree.predict(pd.DataFrame({"sector": ["energy", "retail"]})).tolist()
    ['up', 'down']
    """

    _classes: Any = None

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.max_bins = max_bins
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. y has a column an output, and rows of weight zero are ignored."""
        data = make_dataset(X, y, sample_weight)
        check_int("the number of rows", len(data), 1, MAX_TREE_ROWS)
        y = data.y.reshape(len(data), -1)
        classes, columns = zip(*map(encode_labels, y.T), strict=True)
        self._classes = classes[0] if len(classes) == 1 else list(classes)
        codes, n_classes = np.column_stack(columns), tuple(map(len, classes))
        weights, balance = weigh_classes(
            self.class_weight, ["balanced"], self._classes, codes, data.weights
        )
        if balance is not None:  # By the classes' rows and not their weights, as in scikit-learn.
            weights = np.ones(len(y)) if weights is None else weights.copy()
            weights[weights > 0] *= balance.factors(weights > 0, None)
        self._fit_tree(data.X, channel_numbers(codes, n_classes), weights, n_classes)
        return self

    @property
    def classes_(self) -> Any:
        n_classes = self._fitted_tree().n_classes
        if self._classes is not None:
            return self._classes
        return np.arange(n_classes[0]) if len(n_classes) == 1 else list(map(np.arange, n_classes))

    @property
    def n_classes_(self) -> Any:
        """The number of classes, by output if there are several."""
        n_classes = self._fitted_tree().n_classes
        return n_classes[0] if len(n_classes) == 1 else list(n_classes)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """The class shares in each row's leaf; with several outputs, a list of such arrays."""
        return self._by_output(self._leaf_values(X))

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._leaf_values(X)))

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """The likeliest class in each row's leaf; a tie goes to the first."""
        shares = self.predict_proba(X)
        if self.n_outputs_ == 1:
            return self.classes_[shares.argmax(axis=1)]
        outputs = zip(self.classes_, shares, strict=True)
        return np.column_stack([classes[part.argmax(axis=1)] for classes, part in outputs])

    def _by_output(self, values: NDArray[np.float64]) -> Any:
        if self.n_outputs_ == 1:
            return values
        return np.split(values, np.cumsum(self.n_classes_)[:-1], axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class DecisionTreeRegressor(RegressorMixin, BaseTree):
    """A regression tree that searches binned features.

    NaN goes to whichever side of a split gains more, or to the larger side where training saw
    none. A category that training never saw counts as missing.

    Parameters
    ----------
    criterion : {"squared_error"}
        The impurity that splits reduce.
    splitter : {"best", "random"}
        Whether each drawn feature is searched, or gets one cut at random as in extra trees.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that is split, and in a leaf: counts, or fractions of the rows.
    min_weight_fraction_leaf : float
        The least share of the weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None
        Features drawn at each node; more are drawn while none can be split. None is all.
    max_leaf_nodes : int, optional
        Grow the best splits first, up to this many leaves.
    min_impurity_decrease : float
        The least fall in impurity for a split, weighted by its node's share of the weight.
    monotonic_cst : list or dict, optional
        1 makes the prediction rise with a feature, -1 fall, and 0 leaves it free. A dict's keys
        are column names or positions. y must be one column, of numbers or of two classes.
    categorical_features : "from_dtype", list or None
        By default, a frame's columns of categories or text. A list holds names, positions or a
        boolean for each column.
    max_bins : int, optional
        Cut each feature into at most so many bins, from 2 to 255. By default, splits are almost
        as fine as those of an exhaustive search.
    random_state : int, RandomState or Generator, optional
        Draws the features and any random cuts. Their order decides between equally good splits.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if X had string column names.
    categories_ : dict
        The levels of each categorical column, by position. Only if there are any.

    Examples
    --------
    >>> from fastens import DecisionTreeRegressor
    >>> X, y = [[1], [2], [3], [4]], [0, 2, 1, 4]
    >>> DecisionTreeRegressor(monotonic_cst=[1]).fit(X, y).predict(X).tolist()
    [0.0, 1.5, 1.5, 4.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.max_bins = max_bins
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. y has a column an output, and rows of weight zero are ignored."""
        data = make_dataset(X, y, sample_weight)
        check_int("the number of rows", len(data), 1, MAX_TREE_ROWS)
        y = regression_targets(data.y.ravel() if data.y.shape[1:] == (1,) else data.y, True)
        self._fit_tree(data.X, y, data.weights, ())
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[np.float64]:
        """The weighted mean of y in each row's leaf."""
        means = self._leaf_values(X)
        return means[:, 0] if self.n_outputs_ == 1 else means
