"""The names in the code listings of Lopez de Prado, Advances in Financial Machine Learning."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import KFold

from fastens._checks.scalars import check_choice
from fastens.compat import _events, _folds
from fastens.compat._refits import fold_scores
from fastens.compat.mlfinpy.sampling import seq_bootstrap
from fastens.spans import Spans

__all__ = [
    "PurgedKFold",
    "cvScore",
    "getAvgUniqueness",
    "getEmbargoTimes",
    "getIndMatrix",
    "getTimeDecay",
    "getTrainTimes",
    "mpNumCoEvents",
    "mpSampleTW",
    "mpSampleW",
    "seqBootstrap",
]

_METRICS = {"neg_log_loss": log_loss, "accuracy": accuracy_score}


def mpNumCoEvents(closeIdx: pd.Index, t1: pd.Series, molecule: Any) -> pd.Series:
    """How many labels cover each bar, from the molecule's first start to its latest end."""
    return _events.concurrency(closeIdx, t1, molecule)


def mpSampleTW(t1: pd.Series, numCoEvents: pd.Series, molecule: Any) -> pd.Series:
    """The uniqueness of the molecule's labels."""
    return _events.uniqueness_given(t1, numCoEvents, molecule)


def mpSampleW(t1: pd.Series, numCoEvents: pd.Series, close: pd.Series, molecule: Any) -> pd.Series:
    """Unscaled return weights of the molecule's labels."""
    return _events.returns_given(t1, numCoEvents, close, molecule)


def getTimeDecay(tW: pd.Series, clfLastW: float = 1.0) -> pd.Series:
    """Factors sorted by start: 1 at the newest label and `clfLastW` at the old end."""
    return _events.time_decay(tW, clfLastW)


def getIndMatrix(barIx: Any, t1: pd.Series) -> pd.DataFrame:
    """The 0/1 frame with a row for each of `barIx` and a column for each label."""
    return pd.DataFrame(_events.indicator_matrix(Spans.from_t1(t1, barIx)), barIx, copy=False)


def getAvgUniqueness(indM: pd.DataFrame) -> pd.Series:
    """Each column's uniqueness; NaN for an empty one."""
    return _events.column_uniqueness("indM", indM, np.nan)


def seqBootstrap(indM: pd.DataFrame, sLength: int | None = None) -> list[Any]:
    """Sequentially bootstrapped column labels, from NumPy's global generator."""
    drawn = seq_bootstrap(indM, sLength, random_state=np.random)
    return indM.columns[drawn].tolist() if isinstance(indM, pd.DataFrame) else drawn


def getTrainTimes(t1: pd.Series, testTimes: pd.Series) -> pd.Series:
    """The labels that meet no interval of `testTimes`, ends included."""
    return _events.train_times(t1, testTimes)


def getEmbargoTimes(times: Any, pctEmbargo: float) -> pd.Series:
    """For each time, the one `int(len(times) * pctEmbargo)` rows later, or the last."""
    times = pd.Index(times)
    later = np.arange(len(times)) + _folds.embargo_rows(pctEmbargo, len(times))
    return pd.Series(times[np.minimum(later, len(times) - 1)], times)


class PurgedKFold(KFold):
    """Purged folds. The embargo is `int(rows * pctEmbargo)` rows from the latest test end."""

    def __init__(self, n_splits: int = 3, t1: Any = None, pctEmbargo: float = 0.0) -> None:
        super().__init__(n_splits)
        self.t1 = _folds.check_t1("t1", t1)
        self.pctEmbargo = pctEmbargo

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[_folds.Rows, _folds.Rows]]:
        """Generate training and test positions."""
        _folds.check_same_index(X, self.t1)
        return _folds.purged_folds(X, self.t1, self.n_splits, self.pctEmbargo, _last_embargoed)


def _last_embargoed(spans: Spans, test: _folds.Rows, n_embargoed: int) -> int:
    return int(_folds.nth_start_from(spans.first, spans.last[test].max(), n_embargoed - 1))


def cvScore(
    clf: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    scoring: str = "neg_log_loss",
    t1: Any = None,
    cv: Any = None,
    cvGen: Any = None,
    pctEmbargo: float | None = None,
) -> NDArray[np.float64]:
    """One weighted score for each fold of `cvGen`, or of `cv` purged folds on `t1`."""
    metric = _METRICS[check_choice("scoring", scoring, _METRICS)]
    if cvGen is None:
        cvGen = PurgedKFold(3 if cv is None else cv, t1, pctEmbargo or 0.0)
    return fold_scores(clf, X, y, cvGen, sample_weight, sample_weight, metric)
