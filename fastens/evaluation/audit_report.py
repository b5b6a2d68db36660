"""The result of `audit`, as numbers, as text and as HTML."""

import html
import math
from dataclasses import dataclass
from typing import cast

import pandas as pd

from fastens.resampling.pilot_blocks import HELD_OUT, UNIQUENESS

TITLES = {
    "naive_oob": "naive out-of-bag",
    "shuffled_kfold": "shuffled k-fold",
    "unshuffled_kfold": "unshuffled k-fold",
    "purged_oob": "leak-free out-of-bag",
    "purged_kfold": "purged k-fold",
    "walk_forward": "walk-forward",
}
LEAKY = "naive_oob", "shuffled_kfold", "unshuffled_kfold"


@dataclass(frozen=True)
class Bags:
    """A fitted model's `max_samples_`, `bag_rule_` and `shrinkage_`."""

    size: int
    rule: str
    shrinkage: float

    @classmethod
    def of(cls, model: object) -> "Bags | None":
        """None for a model without bags."""
        values = [
            getattr(model, name, None) for name in ("max_samples_", "bag_rule_", "shrinkage_")
        ]
        return None if None in values else cls(*cast(tuple[int, str, float], values))

    def __str__(self) -> str:
        reason = {
            HELD_OUT: (
                f"sized on held-out blocks; predictions keep {self.shrinkage:.0%} of their "
                "distance from the base rate"
            ),
            UNIQUENESS: "sized by uniqueness, since the history is too short to hold out blocks",
        }
        return f"Bags of {self.size:,} draws, {reason.get(self.rule, 'as max_samples says')}."


@dataclass(frozen=True, repr=False)
class Audit:
    """One estimator's score under six ways of holding rows out. Print it for a table.

    Attributes
    ----------
    metric : str
        What the scores measure.
    scores, std_errors, baselines : dict of str to float
        Under "naive_oob", "shuffled_kfold", "unshuffled_kfold", "purged_oob", "purged_kfold"
        and "walk_forward". A baseline predicts its training rows' class frequencies or mean.
    notes : dict of str to str
        Why a score, or "member_correlation", is NaN or rests on only some of its folds.
    n_rows : int
        Number of labels.
    uniqueness : float
        Their mean uniqueness.
    member_correlation : float
        Mean correlation of the members' predictions on the purged test folds.
    variance_left : float
        The share of the variance of the ensemble's predictions that endless members would remove.
    bags : Bags or None
        The `size`, `rule` and `shrinkage` that a fit with spans used: the fit on all rows if the
        audit made one, or else the purged fold with the median size.
    """

    metric: str
    scores: dict[str, float]
    std_errors: dict[str, float]
    baselines: dict[str, float]
    notes: dict[str, str]
    n_rows: int
    uniqueness: float
    member_correlation: float
    variance_left: float
    bags: Bags | None = None

    @property
    def table(self) -> pd.DataFrame:
        """One row a method, with `score`, `std_error`, `baseline` and `leak_free`."""
        columns = {"score": self.scores, "std_error": self.std_errors, "baseline": self.baselines}
        table = pd.DataFrame(columns).rename_axis("method")
        return table.assign(leak_free=~table.index.isin(LEAKY))

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), remark])
            for name, *numbers, remark in rows
        ]
        return "\n".join([*map(str.rstrip, lines), "", *self._remarks()])

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        table = pd.DataFrame(rows, columns=header).to_html(index=False, border=0)
        return f"{table}\n<p>{'<br>'.join(map(html.escape, self._remarks()))}</p>"

    def _cells(self) -> list[list[str]]:
        rows = [["method", self.metric, "std error", "baseline", ""]]
        for name, title in TITLES.items():
            numbers = self.scores[name], self.std_errors[name], self.baselines[name]
            remark = "labels may overlap" if name in LEAKY else "leak-free"
            rows.append([title, *map(self._format, numbers), self.notes.get(name, remark)])
        return rows

    def _format(self, number: float) -> str:
        if math.isnan(number):
            return "n/a"
        ordinary = 0.01 <= max(abs(score) for score in self.table["score"].fillna(0)) < 1e4
        return f"{number:.3f}" if ordinary else f"{number:.2e}"

    def _remarks(self) -> list[str]:
        overlap = (
            f"Mean uniqueness {self.uniqueness:.3g}: {self.n_rows:,} labels are worth about "
            f"{self.uniqueness * self.n_rows:,.0f} that do not overlap."
        )
        remarks = [overlap] if self.bags is None else [overlap, str(self.bags)]
        if "member_correlation" in self.notes:
            return [*remarks, f"Member correlation n/a: {self.notes['member_correlation']}."]
        return [
            *remarks,
            f"Member correlation {self.member_correlation:.3f}: more members could remove "
            f"{self.variance_left:.1%} of the variance of the predictions.",
        ]
