"""Single decision trees with scikit-learn's parameters."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._checks.seeds import root_seed
from fastens._data.door import make_dataset
from fastens._data.targets import encode_labels, regression_targets
from fastens._engine.fitting import atomic_fit
from fastens._engine.lazy import lazy_on_dask
from fastens.tree.bins import MAX_BINS, Binned, bin_features
from fastens.tree.class_weights import weigh_classes
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.export import sklearn_estimator, sklearn_tree
from fastens.tree.features import check_features
from fastens.tree.grower import Grower, channel_numbers
from fastens.tree.rules import feature_count, make_rules
from fastens.tree.structure import Tree


class BaseTree(MultiOutputMixin, BaseEstimator):
    """What classification and regression trees share."""

    max_bins: int
    max_features: Any
    random_state: Any
    n_features_in_: int
    structure_: Tree

    def grower(self, binned: Binned, n_classes: tuple[int, ...] = (), n_outputs: int = 1) -> Grower:
        """A grower of trees with these parameters, for ensembles that bin their data once."""
        return Grower(
            binned, make_rules(self, binned.shape, n_classes, len(n_classes) or n_outputs)
        )

    def with_tree(self, tree: Tree, n_features: int, classes: Any = None) -> Self:
        """A fitted copy of this estimator that holds `tree`. Classes are numbers by default."""
        fitted = object.__new__(type(self))
        fitted.__dict__.update(vars(self), n_features_in_=n_features, structure_=tree)
        if classes is not None:
            fitted._classes = classes
        return fitted

    def _fit_tree(self, X: Any, y: NDArray[Any], weights: Any, n_classes: tuple[int, ...]) -> None:
        X = check_features(self, X, reset=True)
        rules = make_rules(self, X.shape, n_classes, y.size // len(y))
        grower = Grower(bin_features(X, weights, self.max_bins), rules)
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
        return self.ensemble_.sum(check_features(self, X, reset=False))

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
        """A scikit-learn tree with the same predictions for float32 values of X.

        Raises
        ------
        ValueError
            If the tree splits a feature more finely than float32 can.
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
    none.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}
        The impurity that splits reduce. The last two are the same.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that is split, and in a leaf: counts, or fractions of the rows.
    min_weight_fraction_leaf : float
        The least share of the weight in a leaf.
    max_features : int, float, "sqrt" or "log2", optional
        Features drawn at each node; more are drawn while none can be split. All by default.
    max_leaf_nodes : int, optional
        Grow the best splits first, up to this many leaves.
    min_impurity_decrease : float
        The least fall in impurity for a split, weighted by its node's share of the weight.
    class_weight : dict, list of dicts or "balanced", optional
        Multiplies the rows' weights. Several outputs take a dict each.
    max_bins : int
        Bins a feature, from 2 to 255. A feature with no more values than this splits exactly.
    random_state : int, RandomState or Generator, optional
        Orders the features, which decides between equally good splits.

    Attributes
    ----------
    classes_ : ndarray or list of ndarray
        The sorted labels, by output if there are several.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if X had string column names.
    """

    _classes: Any = None

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        max_bins: int = MAX_BINS,
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.max_bins = max_bins
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. y has a column an output, and rows of weight zero are ignored."""
        data = make_dataset(X, y, sample_weight)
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

    The parameters are those of `DecisionTreeClassifier`, without `class_weight`. The only
    `criterion` is "squared_error".
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        max_bins: int = MAX_BINS,
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.max_bins = max_bins
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. y has a column an output, and rows of weight zero are ignored."""
        data = make_dataset(X, y, sample_weight)
        y = regression_targets(data.y.ravel() if data.y.shape[1:] == (1,) else data.y, True)
        self._fit_tree(data.X, y, data.weights, ())
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[np.float64]:
        """The weighted mean of y in each row's leaf."""
        means = self._leaf_values(X)
        return means[:, 0] if self.n_outputs_ == 1 else means
