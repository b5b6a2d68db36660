"""Keeps a library's own classes and functions working while the patch has taken their names.

Code that imported them before the patch still holds them. They look their own names up in their
module, as in `super(PurgedKFold, self)`, and so does pickle.
"""

from abc import ABCMeta
from importlib import import_module
from types import ModuleType
from typing import Any

_MASKS = "__fastens_masks__"


class _MaskedModule(ModuleType):
    """A module whose own code sees the originals, while all other code is given replacements."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return super().__getattribute__(_MASKS).get(id(value), value)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)


def is_needed_in(module: ModuleType, original: Any) -> bool:
    """Whether the module defines the original, or a class that derives from it."""
    if _home(original) == module.__name__:
        return True
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    return any(_home(kind) == module.__name__ and original in kind.__mro__ for kind in classes)


def mask(module: ModuleType, replacements: dict[int, Any]) -> None:
    """Answer requests for the module's attributes with the replacements, by the originals' ids."""
    vars(module)[_MASKS] = replacements
    module.__class__ = _MaskedModule


def unmask(module: ModuleType) -> None:
    if type(module) is _MaskedModule:
        module.__class__ = ModuleType  # type: ignore[assignment]
        del vars(module)[_MASKS]


def set_aside(original: Any, ours: Any) -> None:
    """Give the original a name in this module, under which pickle can find it in any process."""
    original.__qualname__ = f"{original.__module__}.{original.__name__}".replace(".", ":")
    original.__module__ = __name__
    if isinstance(original, type):
        _share_ancestry(original, ours)


def put_back(original: Any, home: str) -> None:
    original.__module__, original.__qualname__ = home, original.__name__


def __getattr__(name: str) -> Any:
    """The original that `set_aside` gave this name, whether or not it is patched now."""
    home, _, attribute = name.rpartition(":")
    if not home:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return vars(import_module(home.replace(":", ".")))[attribute]


def _home(value: Any) -> str:
    """The module that defines a class or function, which may have been set aside."""
    if value.__module__ != __name__:
        return str(value.__module__)
    return str(value.__qualname__.rpartition(":")[0].replace(":", "."))


def _share_ancestry(original: type, ours: Any) -> None:
    """Make `isinstance` hold for the library's interfaces, and for its subclasses of a splitter."""
    library = _home(original).partition(".")[0]
    for base in original.__mro__[1:]:
        if isinstance(base, ABCMeta) and base.__module__.partition(".")[0] == library:
            base.register(ours)
    # An original estimator must not pass for one of fastens' own, whose insides fastens reads.
    if isinstance(ours, ABCMeta) and not hasattr(ours, "fit"):
        ours.register(original)
