"""Random forests: bagged trees that draw features at each node."""

import os
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._data.dataset import Dataset
from fastens._engine.lazy import lazy_on_dask
from fastens.bagging.base import BaseBagging
from fastens.bagging.tasks import BaggedClassification, BaggedRegression
from fastens.io.forest_file import read_forest, write_forest
from fastens.learners.learner import Ballot
from fastens.learners.tree_learner import TreeLearner, TreeMembers
from fastens.resampling.bags import Balance
from fastens.tree.bins import MAX_BINS
from fastens.tree.class_weights import weigh_classes
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.estimators import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor
from fastens.tree.export import sklearn_forest
from fastens.tree.features import check_features
from fastens.tree.structure import Tree

_TREE_PARAMETERS = (
    *("criterion", "max_depth", "min_samples_split", "min_samples_leaf", "max_features"),
    *("min_weight_fraction_leaf", "max_leaf_nodes", "min_impurity_decrease", "max_bins"),
)
# scikit-learn's options that are taken only at these defaults.
_UNSUPPORTED = {"ccp_alpha": 0, "monotonic_cst": None, "categorical_features": None}


class _Forest(MultiOutputMixin, BaseBagging):
    _committee: TreeMembers
    _tree_type: ClassVar[type[BaseTree]]

    n_features_in_: int

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as the parameters."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _make_learner(self, ballot: Ballot) -> TreeLearner:
        for name, absent in _UNSUPPORTED.items():
            if not np.array_equal(getattr(self, name), absent):  # type: ignore[arg-type]
                raise ValueError(
                    f"{name} is not supported and must be {absent}; for it, pass a scikit-learn "
                    "tree to BaggingClassifier or BaggingRegressor"
                )
        parameters = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        self.estimator_ = self._tree_type(**parameters)
        return TreeLearner(self._tree_type(**parameters), ballot)

    def _member_features(self) -> list[NDArray[np.intp] | None]:
        return [None] * len(self.estimators_)

    def _restore(self, trees: list[Tree], ballot: Ballot, seed: int) -> None:
        """Finish loading. The bags are not saved, so they can score no rows later."""
        self._learner = self._make_learner(ballot)
        self.estimators_ = [self.estimator_.with_tree(tree, self.n_features_in_) for tree in trees]
        self._committee = self._learner.committee(self.estimators_, self._member_features())
        self._seed, self._plans, self._rows_digest = seed, [], "mixed"

    @property
    def estimators_samples_(self) -> list[NDArray[np.intp]]:
        """Each tree's drawn rows, sorted, with repeats. A loaded forest does not have them."""
        check_is_fitted(self)
        if not self._plans or self._plans[0].members.start:
            raise AttributeError("a loaded forest has no estimators_samples_; bags are not saved")
        return super().estimators_samples_

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of a tree's fall in impurity, averaged over the trees that split.

        It favours features with many values, and is measured on the training rows; see
        `permutation_importance` for a held-out measure.
        """
        check_is_fitted(self)
        totals = np.sum([tree.feature_importances_ for tree in self.estimators_], axis=0)
        return np.asarray(totals / (totals.sum() or 1.0))

    @property
    def ensemble_(self) -> TreeEnsemble:
        """The trees as one ensemble, which predicts from checked features."""
        check_is_fitted(self)
        committee = self._current_committee()
        assert isinstance(committee, TreeMembers)
        return committee.ensemble

    @lazy_on_dask
    def apply(self, X: Any) -> NDArray[np.intp]:
        """The leaf that each row reaches in each tree, as a node number of its `tree_`."""
        return self.ensemble_.nodes(check_features(self, X, reset=False), self.n_jobs)

    def to_sklearn(self) -> Any:
        """A scikit-learn forest with the same predictions for float32 values of X.

        SHAP, Treelite and `sklearn.tree.plot_tree` accept it and its trees.

        Raises
        ------
        ValueError
            If a feature is split more finely than float32 can, or if voting is hard, which
            scikit-learn's forests lack.
        """
        check_is_fitted(self)
        if self._committee.hard:
            raise ValueError("scikit-learn's forests cannot vote hard; fit with voting='soft'")
        return sklearn_forest(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the forest to a versioned file that holds no pickle, for `fastens.load`.

        An existing file is replaced only once the new one is complete.
        """
        check_is_fitted(self)
        write_forest(self, path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = True
        return tags


class RandomForestClassifier(_Forest, BaggedClassification):
    """Classification trees, each grown on its own bag of rows, that vote.

    X may hold NaN, and y may have several columns. `fit` takes `sample_weight` and `spans`.

    Parameters
    ----------
    n_estimators : int
        Number of trees.
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in `DecisionTreeClassifier`. A row drawn several times counts as one row.
    max_features, max_leaf_nodes, min_impurity_decrease, max_bins
        As in `DecisionTreeClassifier`. All trees share one set of bins.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        Multiplies `sample_weight`. "balanced" evens out the classes among the rows that a tree
        may draw, and "balanced_subsample" among those that it drew.
    sampler, embargo, max_samples, bootstrap, voting, oob_score, warm_start
        As in `BaggingClassifier`.
    n_jobs, random_state, verbose
        As in `BaggingClassifier`.
    ccp_alpha, monotonic_cst, categorical_features
        Not supported: any value but the default raises.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        The trees. They see classes as positions in `classes_`.
    classes_ : ndarray or list of ndarray
        The sorted labels, by output if there are several.
    feature_names_in_ : ndarray
        Only if X had string column names.
    oob_score_, oob_decision_function_, oob_coverage_, oob_blocks_
        As in `BaggingClassifier`.

    References
    ----------
    Breiman (2001), Random forests.
    """

    _tree_type = DecisionTreeClassifier
    class_weight: Any

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        max_bins: int = MAX_BINS,
        class_weight: Any = None,
        sampler: str = "auto",
        embargo: Any = 0,
        max_samples: int | float | str | None = None,
        bootstrap: bool = True,
        voting: str = "soft",
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        categorical_features: None = None,
    ) -> None:
        self._keep(locals())

    def _encode_targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], Ballot]:
        codes, ballot = super()._encode_targets(y)
        return codes.astype(np.min_scalar_type(ballot.width)), ballot  # They last the whole fit.

    def _weigh_classes(self, data: Dataset) -> tuple[NDArray[np.float64] | None, Balance | None]:
        presets = "balanced", "balanced_subsample"
        class_weight = self.class_weight
        if not self.bootstrap and isinstance(class_weight, str) and class_weight in presets:
            class_weight = "balanced"  # As in scikit-learn.
        return weigh_classes(class_weight, presets, self.classes_, data.y, data.weights)


class RandomForestRegressor(_Forest, BaggedRegression):
    """Regression trees, each grown on its own bag of rows, that are averaged.

    The parameters are those of `RandomForestClassifier`, without `class_weight` and `voting`.
    The only `criterion` is "squared_error", and nodes search all features by default.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
        The trees.
    oob_score_, oob_prediction_, oob_coverage_, oob_blocks_
        As in `BaggingRegressor`.
    """

    _tree_type = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        max_bins: int = MAX_BINS,
        sampler: str = "auto",
        embargo: Any = 0,
        max_samples: int | float | str | None = None,
        bootstrap: bool = True,
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
        categorical_features: None = None,
    ) -> None:
        self._keep(locals())


def load(path: str | os.PathLike[str]) -> RandomForestClassifier | RandomForestRegressor:
    """Read a forest that `save` wrote. Nothing in the file is ever executed.

    Raises
    ------
    ValueError
        If the file is damaged, inconsistent, of another kind or from a newer release.
    """
    forest: RandomForestClassifier | RandomForestRegressor
    forest = read_forest(path, RandomForestClassifier, RandomForestRegressor)
    return forest
