"""Turns a search's trials into its table: means, ranks, and differences from the best."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import FitFailedWarning

from fastens.evaluation.folds import defined_folds
from fastens.evaluation.search_trials import Contest, Trial
from fastens.evaluation.uncertainty import SIGNIFICANCE, Estimate, FoldScore, against_the_best


@dataclass(frozen=True)
class SearchResults:
    """What the trials say of each candidate."""

    figures: dict[str, NDArray[np.float64]]  # By column, candidates x folds.
    errors: list[str]
    estimates: list[Estimate]  # By the deciding metric; NaN for a candidate that failed.
    baseline: Estimate

    @classmethod
    def of(
        cls, trials: list[list[Trial]], baselines: list[FoldScore], contest: Contest
    ) -> "SearchResults":
        errors = _report_failures(trials)
        names = next(trial.figures for of_one in trials for trial in of_one if trial.figures)
        figures = {
            name: np.array(
                [[trial.figures.get(name, np.nan) for trial in of_one] for of_one in trials]
            )
            for name in names
        }
        scored = ~np.isnan(figures[f"test_{contest.decider}"])
        folds = defined_folds(scored.any(axis=0), contest.scorers[contest.decider].name)
        baseline = Estimate.of_folds([baselines[fold] for fold in folds])
        failed = Estimate(np.nan, baseline.draws * np.nan, baseline.freedom)
        estimates = []
        for of_one, error in zip(trials, errors, strict=True):
            scores = [score for fold in folds if (score := of_one[fold].decisive)]
            estimates.append(failed if error else Estimate.of_folds(scores))
        if all(np.isnan(estimate.value) for estimate in estimates):
            raise ValueError("every candidate failed or scored NaN on some fold")
        return cls(figures, errors, estimates, baseline)

    @property
    def best(self) -> int:
        return int(np.nanargmax([estimate.value for estimate in self.estimates]))

    def beats_baseline(self, candidate: int) -> bool:
        lead = self.estimates[candidate] - self.baseline
        return lead.p_value(sum(not error for error in self.errors)) < SIGNIFICANCE

    def columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        failed = np.array(self.errors) != ""
        for name, table in self.figures.items():
            if name.startswith(("test_", "train_")):
                columns |= {f"split{fold}_{name}": scores for fold, scores in enumerate(table.T)}
            defined = ~np.isnan(table).all(axis=0)
            kept = np.where(failed[:, None], np.nan, table[:, defined] if defined.any() else table)
            columns |= {f"mean_{name}": kept.mean(axis=1), f"std_{name}": kept.std(axis=1)}
            if name.startswith("test_"):
                means = pd.Series(columns[f"mean_{name}"])
                ranks = means.rank(method="min", ascending=False, na_option="bottom")
                columns[f"rank_{name}"] = ranks.to_numpy(np.int32)
        best = self.estimates[self.best]
        columns |= against_the_best([best - estimate for estimate in self.estimates])
        return columns | {
            "tied": columns["p_value"] >= SIGNIFICANCE,
            "error": np.array(self.errors),
        }


def parameter_columns(settings: list[dict[str, Any]]) -> dict[str, Any]:
    """As in scikit-learn: a column for each parameter, masked where a candidate does not set it."""
    columns = {}
    for name in dict.fromkeys(name for one in settings for name in one):
        given = {number: one[name] for number, one in enumerate(settings) if name in one}
        numeric = all(isinstance(value, int | float | np.number) for value in given.values())
        dtype = np.array(list(given.values())).dtype if numeric else object
        column = columns[f"param_{name}"] = np.ma.masked_all(len(settings), dtype)
        for number, value in given.items():
            column[number] = value
    return columns


def _report_failures(trials: list[list[Trial]]) -> list[str]:
    """Each candidate's first error as text, or "". If none is without one, the first is raised."""
    errors = [next((trial.error for trial in of_one if trial.error), None) for of_one in trials]
    texts = ["" if error is None else f"{type(error).__name__}: {error}" for error in errors]
    failed = np.flatnonzero([error is not None for error in errors])
    if errors[0] is not None and len(failed) == len(errors):
        errors[0].add_note(f"All {len(errors)} candidates failed; this is the first one's error.")
        raise errors[0]
    if len(failed):
        warnings.warn(
            f"{len(failed)} of {len(errors)} candidates failed and rank last; see "
            f"cv_results_['error']. Candidate {failed[0]} raised {texts[failed[0]]}",
            FitFailedWarning,
            stacklevel=5,
        )
    return texts
