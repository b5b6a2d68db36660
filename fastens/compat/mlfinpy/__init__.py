"""The names of mlfinpy, and of mlfinlab, in one flat module."""

from fastens.compat.mlfinpy.cross_validation import (
    CombinatorialPurgedKFold,
    PurgedKFold,
    ml_cross_val_score,
    ml_get_train_times,
)
from fastens.compat.mlfinpy.ensemble import (
    SequentiallyBootstrappedBaggingClassifier,
    SequentiallyBootstrappedBaggingRegressor,
)
from fastens.compat.mlfinpy.sampling import (
    get_ind_mat_average_uniqueness,
    get_ind_mat_label_uniqueness,
    get_ind_matrix,
    seq_bootstrap,
)
from fastens.compat.mlfinpy.weights import (
    _apply_weight_by_return,
    _get_average_uniqueness,
    get_av_uniqueness_from_triple_barrier,
    get_weights_by_return,
    get_weights_by_time_decay,
    num_concurrent_events,
)

__all__ = [
    "CombinatorialPurgedKFold",
    "PurgedKFold",
    "SequentiallyBootstrappedBaggingClassifier",
    "SequentiallyBootstrappedBaggingRegressor",
    "_apply_weight_by_return",
    "_get_average_uniqueness",
    "get_av_uniqueness_from_triple_barrier",
    "get_ind_mat_average_uniqueness",
    "get_ind_mat_label_uniqueness",
    "get_ind_matrix",
    "get_weights_by_return",
    "get_weights_by_time_decay",
    "ml_cross_val_score",
    "ml_get_train_times",
    "num_concurrent_events",
    "seq_bootstrap",
]
