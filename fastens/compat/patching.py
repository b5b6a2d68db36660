"""Swaps fastens' adapters into other libraries, now or when they are imported, and back out."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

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


class _Patcher:
    """An import hook that patches each package as it loads, and the record of what it replaced."""

    def __init__(self) -> None:
        self.swaps: list[tuple[Any, Any]] = []  # (original, replacement)

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _ADAPTERS else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _PatchingLoader(name, spec.loader.path)
        return spec

    def patch_package(self, package: str) -> None:
        adapter = import_module(f"fastens.compat.{_ADAPTERS[package]}")
        for _, module in _modules({package}):
            for name in adapter.__all__:
                original = vars(module).get(name)
                if _is_inside(getattr(original, "__module__", ""), {package}):
                    self.swaps.append((original, getattr(adapter, name)))
        # scikit-learn's private modules keep the originals, for their pickles and for fallback.
        targets = [
            module
            for name, module in _modules(_LIBRARIES)
            if name == "sklearn.ensemble" or not _is_inside(name, {"sklearn"})
        ]
        replacements = {id(original): ours for original, ours in self.swaps}
        _rebind(targets, replacements)
        _rebind_registry(replacements)

    def restore(self) -> None:
        # Two libraries can share an adapter, so each gets its own originals back.
        for library in _LIBRARIES:
            swaps = sorted(self.swaps, key=lambda swap: _is_inside(swap[0].__module__, {library}))
            modules = [module for _, module in _modules({library})]
            _rebind(modules, {id(ours): original for original, ours in swaps})
        _rebind_registry({id(ours): original for original, ours in self.swaps})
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
    """Give the libraries their own names back. Models that are already built keep working."""
    if _PATCHER in sys.meta_path:
        sys.meta_path.remove(_PATCHER)
    _PATCHER.restore()


def _is_inside(module: str, packages: set[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def _modules(packages: set[str]) -> Iterator[tuple[str, ModuleType]]:
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and _is_inside(name, packages):
            yield name, module


def _rebind(modules: list[ModuleType], replacements: dict[int, Any]) -> None:
    for module in modules:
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
