"""Random forests: bagged trees that search the features drawn at each node."""

from typing import Any

from fastens.bagging.forest_base import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """Classification trees, each grown on its own bag of rows, that vote.

    X may hold NaN, infinity and categories, and y may have several columns. `fit` takes
    `sample_weight` and `spans`. A row that is drawn several times counts as one row.

    Parameters
    ----------
    n_estimators : int
        Number of trees.
    criterion : {"gini", "entropy", "log_loss"}
        The impurity that splits reduce. The last two are the same.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split : int or float
        The fewest rows in a node that is split: a count, or a fraction of the rows.
    min_samples_leaf : "auto", int or float
        Likewise, the fewest in a leaf. "auto" is 1, unless it is chosen along with the bags.
    min_weight_fraction_leaf : float
        The least share of the weight in a leaf.
    max_features : "auto", int, float, "sqrt", "log2" or None
        Features drawn at each node; more are drawn while none can be split. None is all.
        "auto" is "sqrt", unless it is chosen along with the bags.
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
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        Multiplies `sample_weight`. "balanced" evens out the classes among the rows that a tree
        may draw, and "balanced_subsample" among those that it drew.
    voting : {"soft", "hard"}
        Average the trees' class shares, or count one vote a tree.
    sampler : {"auto", "sequential", "uniform"}
        How a bootstrap draws rows. "auto" is sequential if `fit` gets spans.
    embargo : int or duration
        How long after a held-out block rows stay out of the bags that score it.
    max_samples : "auto", int, float, "uniqueness" or None
        Draws in a bag: a count, a fraction of the rows, the labels' mean uniqueness as that
        fraction, or None for as many as there are rows. "auto" is None without spans. With spans,
        pilot trees on held-out blocks of time choose the size, the other settings that are
        "auto", and how far to shrink the predictions toward the base rate.
    bootstrap : bool
        Whether rows are drawn with replacement.
    oob_score : bool or callable
        Score each row with the trees that did not see it, by this metric if one is given.
    warm_start : bool
        Keep the trees of the last fit, and add to them.
    n_jobs : int, optional
        Threads. All cores by default.
    random_state : int, RandomState or Generator, optional
        Gives the same trees for any `n_jobs` and any cluster.
    verbose : int
        Show a progress bar if positive.
    ccp_alpha : float
        Must be 0, since trees are not pruned.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        The trees. They see classes as positions in `classes_`.
    classes_ : ndarray or list of ndarray
        The sorted labels, by output if there are several.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if X had string column names.
    categories_ : dict
        The levels of each categorical column, by position. Only if there are any.
    max_samples_, min_samples_leaf_, max_features_ : int
        The values that were used.
    bag_rule_ : {"held-out blocks", "uniqueness", "all rows", "given"}
        Where the bag size came from. "uniqueness" means too little history to hold out blocks.
    shrinkage_ : float
        The share of their distance from the base rate that the leaves' values kept.
    oob_score_, oob_decision_function_, oob_coverage_, oob_blocks_
        As in `BaggingClassifier`.

    References
    ----------
    Breiman (2001), Random forests.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastens import RandomForestClassifier
    >>> X = pd.DataFrame({"sector": ["banks", "energy"] * 50, "size": range(100)})
    >>> model = RandomForestClassifier(20, random_state=0).fit(X, X["sector"] == "energy")
    >>> model.predict(X.head(2)).tolist()
    [False, True]
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = None,
        class_weight: Any = None,
        sampler: str = "auto",
        embargo: Any = 0,
        max_samples: int | float | str | None = "auto",
        bootstrap: bool = True,
        voting: str = "soft",
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
    ) -> None:
        self._keep(locals())


class RandomForestRegressor(ForestRegressor):
    """Regression trees, each grown on its own bag of rows, that are averaged.

    X may hold NaN, infinity and categories, and y may have several columns. `fit` takes
    `sample_weight` and `spans`. A row that is drawn several times counts as one row.

    Parameters
    ----------
    n_estimators : int
        Number of trees.
    criterion : {"squared_error"}
        The impurity that splits reduce.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split : int or float
        The fewest rows in a node that is split: a count, or a fraction of the rows.
    min_samples_leaf : "auto", int or float
        Likewise, the fewest in a leaf. "auto" is 1, unless it is chosen along with the bags.
    min_weight_fraction_leaf : float
        The least share of the weight in a leaf.
    max_features : "auto", int, float, "sqrt", "log2" or None
        Features drawn at each node; more are drawn while none can be split. None is all.
        "auto" is all, unless it is chosen along with the bags.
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
    sampler : {"auto", "sequential", "uniform"}
        How a bootstrap draws rows. "auto" is sequential if `fit` gets spans.
    embargo : int or duration
        How long after a held-out block rows stay out of the bags that score it.
    max_samples : "auto", int, float, "uniqueness" or None
        Draws in a bag: a count, a fraction of the rows, the labels' mean uniqueness as that
        fraction, or None for as many as there are rows. "auto" is None without spans. With spans,
        pilot trees on held-out blocks of time choose the size, the other settings that are
        "auto", and how far to shrink the predictions toward the base rate.
    bootstrap : bool
        Whether rows are drawn with replacement.
    oob_score : bool or callable
        Score each row with the trees that did not see it, by this metric if one is given.
    warm_start : bool
        Keep the trees of the last fit, and add to them.
    n_jobs : int, optional
        Threads. All cores by default.
    random_state : int, RandomState or Generator, optional
        Gives the same trees for any `n_jobs` and any cluster.
    verbose : int
        Show a progress bar if positive.
    ccp_alpha : float
        Must be 0, since trees are not pruned.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
        The trees.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Only if X had string column names.
    categories_ : dict
        The levels of each categorical column, by position. Only if there are any.
    max_samples_, min_samples_leaf_, max_features_ : int
        The values that were used.
    bag_rule_ : {"held-out blocks", "uniqueness", "all rows", "given"}
        Where the bag size came from. "uniqueness" means too little history to hold out blocks.
    shrinkage_ : float
        The share of their distance from the base rate that the leaves' values kept.
    oob_score_, oob_prediction_, oob_coverage_, oob_blocks_
        As in `BaggingRegressor`.

    References
    ----------
    Breiman (2001), Random forests.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastens import RandomForestRegressor
    >>> X = pd.DataFrame({"sector": ["banks", "energy"] * 50, "size": range(100)})
    >>> model = RandomForestRegressor(20, monotonic_cst={"size": 1}, random_state=0)
    >>> predictions = model.fit(X, X["size"] + X["size"] % 7).predict(X[X["sector"] == "banks"])
    >>> pd.Series(predictions).is_monotonic_increasing
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        max_bins: int | None = None,
        sampler: str = "auto",
        embargo: Any = 0,
        max_samples: int | float | str | None = "auto",
        bootstrap: bool = True,
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
    ) -> None:
        self._keep(locals())
