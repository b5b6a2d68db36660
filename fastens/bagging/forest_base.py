"""What random forests and extra trees share: bagged trees that draw features at each node."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastens._data.dataset import Dataset
from fastens._engine.lazy import lazy_on_dask
from fastens.bagging.base import BaseBagging
from fastens.bagging.quantiles import ForestQuantiles
from fastens.bagging.sizes import BagChoice
from fastens.bagging.tasks import BaggedClassification, BaggedRegression
from fastens.learners.learner import Ballot, Learner
from fastens.learners.tree_learner import TreeLearner, TreeMembers
from fastens.resampling.bags import Balance
from fastens.resampling.pilot_blocks import is_auto
from fastens.tree.class_weights import weigh_classes
from fastens.tree.ensemble import TreeEnsemble
from fastens.tree.estimators import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor
from fastens.tree.export import sklearn_forest
from fastens.tree.features import check_features

_TREE_PARAMETERS = (
    *("criterion", "max_depth", "min_samples_split", "min_samples_leaf", "max_features"),
    *("min_weight_fraction_leaf", "max_leaf_nodes", "min_impurity_decrease", "max_bins"),
    *("monotonic_cst", "categorical_features"),
)


class BaseForest(MultiOutputMixin, BaseBagging):
    _committee: TreeMembers
    _tree_type: ClassVar[type[BaseTree]]
    _splitter: ClassVar[str] = "best"
    _classic: ClassVar[dict[str, Any]]  # What "auto" means where nothing is chosen from the data.

    ccp_alpha: float
    n_features_in_: int

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as the parameters."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _make_learner(self, ballot: Ballot) -> TreeLearner:
        if self.ccp_alpha != 0:
            raise ValueError(
                "ccp_alpha is not supported and must be 0; to prune, pass a scikit-learn tree to "
                "BaggingClassifier or BaggingRegressor"
            )
        parameters = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        parameters |= {name: self._classic[name] for name in self._settings_left_alone()}
        parameters["splitter"] = self._splitter
        self.estimator_ = self._tree_type(**parameters)
        return TreeLearner(self._tree_type(**parameters), ballot, isinstance(self, ForestQuantiles))

    def _settings_left_alone(self) -> set[str]:
        return {name for name in self._classic if is_auto(getattr(self, name))}

    def _record_choice(self, choice: BagChoice, learner: Learner) -> None:
        super()._record_choice(choice, learner)
        assert isinstance(learner, TreeLearner)
        self.max_features_ = learner.rules.max_features

    def _member_features(self) -> list[NDArray[np.intp] | None]:
        return [None] * len(self.estimators_)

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
        """A scikit-learn forest with the same predictions for the training rows and any float32 X.

        SHAP, Treelite and `sklearn.tree.plot_tree` accept it and its trees.

        Raises
        ------
        ValueError
            If a feature is categorical or is split more finely than float32 can, or if voting is
            hard, which scikit-learn's forests lack.
        """
        check_is_fitted(self)
        if self._committee.hard:
            raise ValueError("scikit-learn's forests cannot vote hard; fit with voting='soft'")
        return sklearn_forest(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = True
        return tags


class ForestClassifier(BaseForest, BaggedClassification):
    """A forest whose trees vote."""

    _tree_type = DecisionTreeClassifier
    _classic: ClassVar[dict[str, Any]] = {"min_samples_leaf": 1, "max_features": "sqrt"}
    class_weight: Any

    def _encode_targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], Ballot]:
        codes, ballot = super()._encode_targets(y)
        return codes.astype(np.min_scalar_type(ballot.width)), ballot  # They last the whole fit.

    def _weigh_classes(self, data: Dataset) -> tuple[NDArray[np.float64] | None, Balance | None]:
        presets = "balanced", "balanced_subsample"
        class_weight = self.class_weight
        if not self.bootstrap and isinstance(class_weight, str) and class_weight in presets:
            class_weight = "balanced"  # As in scikit-learn.
        return weigh_classes(class_weight, presets, self.classes_, data.y, data.weights)


class ForestRegressor(ForestQuantiles, BaseForest, BaggedRegression):
    """A forest whose trees are averaged."""

    _tree_type = DecisionTreeRegressor
    _classic: ClassVar[dict[str, Any]] = {"min_samples_leaf": 1, "max_features": 1.0}
