"""Swaps fastens' adapters into other libraries, now or when they are imported, and back out."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NamedTuple

from fastens.compat import originals

_MLFIN_PACKAGES = "sampling", "sample_weights", "ensemble", "cross_validation"

# A package, and the adapter whose names replace those defined inside it. Waiting for a whole
# package lets its own subclasses derive from the originals, whose private methods they call.
_ADAPTERS = {
    "sklearn.ensemble": "sklearn",
    "mlxtend.evaluate": "mlxtend",
    "RiskLabAI.ensemble": "risklabai",
    "RiskLabAI.data.weights": "risklabai",
    "RiskLabAI.backtest.validation": "risklabai",
    **{f"{name}.{part}": "mlfinpy" for name in ("mlfinpy", "mlfinlab") for part in _MLFIN_PACKAGES},
}
_LIBRARIES = {package.partition(".")[0] for package in _ADAPTERS}
_REGISTERED = "purgedkfold"


class _Swap(NamedTuple):
    original: Any
    ours: Any
    home: str  # The module that defines the original.


class _Patcher:
    """An import hook that patches each package as it loads, and the record of what it replaced."""

    def __init__(self) -> None:
        self.swaps: list[_Swap] = []

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _ADAPTERS else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _PatchingLoader(name, spec.loader.path)
        return spec

    def patch_package(self, package: str) -> None:
        adapter = import_module(f"fastens.compat.{_ADAPTERS[package]}")
        for home, module in _modules({package}):
            for name in adapter.__all__:
                original = vars(module).get(name)
                if getattr(original, "__module__", None) == home:
                    self.swaps.append(_Swap(original, getattr(adapter, name), home))
                    if not _is_inside(home, {"sklearn"}):
                        originals.set_aside(original, getattr(adapter, name))
        # scikit-learn's private modules keep the originals, for their pickles and for fallback.
        targets = [
            module
            for name, module in _modules(_LIBRARIES)
            if name == "sklearn.ensemble" or not _is_inside(name, {"sklearn"})
        ]
        replacements = {id(swap.original): swap.ours for swap in self.swaps}
        for module in targets:
            _swap_names(module, replacements)
        _rebind_registry(replacements)

    def restore(self) -> None:
        # Two libraries can share an adapter, so each gets its own originals back.
        for library in _LIBRARIES:
            swaps = sorted(self.swaps, key=lambda swap: _is_inside(swap.home, {library}))
            for _, module in _modules({library}):
                originals.unmask(module)
                _rebind(module, {id(swap.ours): swap.original for swap in swaps})
        _rebind_registry({id(swap.ours): swap.original for swap in self.swaps})
        for swap in self.swaps:
            originals.put_back(swap.original, swap.home)
        self.swaps.clear()


class _PatchingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if _PATCHER in sys.meta_path:
            _PATCHER.patch_package(self.name)


_PATCHER = _Patcher()


def patch() -> AbstractContextManager[Any]:
    """Replace names in scikit-learn, mlfinpy, mlfinlab, RiskLabAI and mlxtend with fastens'.

    A library is patched at once if it is already imported, and otherwise when it is. Names that
    your own code imported earlier keep their meaning, so call this first. Calling it again is
    harmless. Each scikit-learn fit tells the logger "fastens.compat" which code ran.

    Returns
    -------
    context manager
        With ``with fastens.patch():``, leaving the block undoes what this call did.

    Examples
    --------
    >>> import fastens
    >>> with fastens.patch():
    ...     from sklearn.ensemble import RandomForestClassifier
    >>> RandomForestClassifier.__module__
    'fastens.compat.sklearn.forests'
    """
    undo = ExitStack()
    if _PATCHER not in sys.meta_path:
        # This adapter imports its library, so loading it from the hook could be circular.
        import_module("fastens.compat.sklearn")
        for package in _ADAPTERS:
            if package in sys.modules:
                _PATCHER.patch_package(package)
        sys.meta_path.insert(0, _PATCHER)
        undo.callback(unpatch)
    return undo


def unpatch() -> None:
    """Give the libraries their own names back. Models that are already built keep working.

    Examples
    --------
    >>> import fastens
    >>> import sklearn.ensemble
    >>> _ = fastens.patch()
    >>> fastens.unpatch()
    >>> sklearn.ensemble.RandomForestClassifier.__module__
    'sklearn.ensemble._forest'
    """
    if _PATCHER in sys.meta_path:
        sys.meta_path.remove(_PATCHER)
    _PATCHER.restore()


def patched_libraries() -> set[str]:
    """The libraries that have been imported, and had names replaced."""
    return {swap.home.partition(".")[0] for swap in _PATCHER.swaps}


def _is_inside(module: str, packages: set[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def _modules(packages: set[str]) -> Iterator[tuple[str, ModuleType]]:
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and _is_inside(name, packages):
            yield name, module


def _swap_names(module: ModuleType, replacements: dict[int, Any]) -> None:
    """Give the module's users the replacements, and its own code too wherever that is safe."""
    found = [value for value in vars(module).values() if id(value) in replacements]
    needed = {id(value) for value in found if originals.is_needed_in(module, value)}
    _rebind(module, {key: ours for key, ours in replacements.items() if key not in needed})
    if needed:
        originals.mask(module, {key: replacements[key] for key in needed})


def _rebind(module: ModuleType, replacements: dict[int, Any]) -> None:
    names = vars(module)
    names.update({k: replacements[id(v)] for k, v in names.items() if id(v) in replacements})


def _rebind_registry(replacements: dict[int, Any]) -> None:
    """RiskLabAI's registry of splitters keeps the class that it first looked up."""
    registry = getattr(sys.modules.get("RiskLabAI.core"), "CROSS_VALIDATORS", None)
    if registry is None or _REGISTERED not in registry or registry.is_lazy(_REGISTERED):
        return
    if replacement := replacements.get(id(registry.get(_REGISTERED))):
        metadata = registry.metadata(_REGISTERED)
        registry.register(_REGISTERED, replacement, metadata=metadata, override=True)
