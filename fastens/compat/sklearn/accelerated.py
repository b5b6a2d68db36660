"""What every patched scikit-learn ensemble shares: trying fastens first, and falling back."""

from collections.abc import Iterable
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import sklearn

from fastens.compat.journal import record_fit


class Exportable(Protocol):
    """Fitted members in fastens' own form."""

    def __len__(self) -> int: ...

    def export(self) -> list[Any]:
        """The members as scikit-learn would hold them."""


class Accelerated:
    """Comes before a scikit-learn ensemble among a class's bases.

    The original supplies the parameters, the tags and every method that is not overridden. After
    a fit by fastens, the members stay in fastens' form and predict through fastens, until some
    code reads the attribute in which scikit-learn keeps them. That code may change them in any
    way, so from then on the exported members are the model, and the original's methods predict.
    """

    _members_attribute: ClassVar[str] = "estimators_"
    _unexported: Any = None  # An `Exportable`, from a fit by fastens until the export.

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """Originals pass `isinstance` under the patched name, which is how SHAP finds them."""
        return (_is_drop_in(cls) and cls.__bases__[-1] in other.__mro__) or NotImplemented

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit with fastens or, for an option or input that it lacks, with scikit-learn."""
        earlier = vars(self).copy()
        if sample_weight is not None:
            fit_params["sample_weight"] = sample_weight
        try:
            obstacle = self._try_fastens(X, y, fit_params)
            record_fit(type(self).__name__, obstacle)
            if obstacle is not None:
                self.__dict__ = earlier.copy()
                self._prepare_to_fall_back()
                super().fit(X, y, **fit_params)  # type: ignore[misc]
        except BaseException:
            self.__dict__ = earlier
            raise
        return self

    def _try_fastens(self, X: Any, y: Any, fit_params: dict[str, Any]) -> str | None:
        """Fit, or else return the reason why not. The original refuses bad input in its words."""
        if not _is_drop_in(type(self)):
            return "a subclass may rely on scikit-learn's private methods"
        try:
            self._validate_params()  # type: ignore[attr-defined]
            self._fit_with_fastens(X, y, **fit_params)
        except (TypeError, ValueError) as error:
            return str(error)
        return None

    def _fit_with_fastens(self, X: Any, y: Any, sample_weight: Any = None, **extra: Any) -> None:
        """Set every attribute that the original would, or raise TypeError or ValueError."""
        raise NotImplementedError

    def _prepare_to_fall_back(self) -> None:
        if getattr(self, "warm_start", False) and self._ours is not None:
            self._hand_over()
        self._unexported = None

    @property
    def _ours(self) -> Any:
        """The members in fastens' form, unless scikit-learn's have taken their place."""
        return None if self._members_attribute in vars(self) else self._unexported

    def _keep(self, members: Exportable) -> None:
        vars(self).pop(self._members_attribute, None)
        self._unexported = members

    def _hand_over(self) -> list[Any]:
        """Export the members for good. Threads that race all get one list."""
        name, members = self._members_attribute, self._unexported
        if members is not None:
            vars(self).setdefault(name, members.export())
            self._unexported = None
        if name not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        exported: list[Any] = vars(self)[name]
        return exported


def _is_drop_in(kind: type) -> bool:
    """Whether it is one of this package's classes, and not a user's subclass of one."""
    return kind.__module__.startswith(f"{__package__}.")


def refuse_extra_arguments(extra: dict[str, Any]) -> None:
    if extra:
        raise TypeError(f"fit was given {', '.join(extra)}")


def refuse_routing() -> None:
    if sklearn.get_config()["enable_metadata_routing"]:
        raise ValueError("metadata routing is enabled")


def shared_parameters(
    estimator: Any, counterpart: type[Any], withheld: Iterable[str] = ()
) -> dict[str, Any]:
    """The parameters to give `counterpart`. The estimator's others must have their defaults."""
    parameters: dict[str, Any] = estimator.get_params(deep=False)
    shared = set(counterpart._get_param_names()).difference(withheld)
    defaults = vars(type(estimator)())
    for name in parameters.keys() - shared:
        if not np.array_equal(parameters.pop(name), defaults[name]):
            raise ValueError(f"{name} is set")
    return parameters
