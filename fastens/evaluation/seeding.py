"""Makes a diagnostic repeatable without overriding the seeds that its estimator already has."""

from typing import Any

from sklearn.base import clone

from fastens._checks.seeds import child_seed
from fastens.learners.members import seed_names


def with_seeds(estimator: Any, seed: int) -> Any:
    """A copy in which each `random_state` that was None follows from `seed`."""
    copy = clone(estimator)
    parameters = copy.get_params()
    unset = [name for name in seed_names(copy) if parameters[name] is None]
    return copy.set_params(**{name: child_seed(seed, i) % 2**31 for i, name in enumerate(unset)})
