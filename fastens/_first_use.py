"""Imports each public name when it is first used, so that a program loads only what it needs."""

import ast
import pkgutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from fastens._threads.forks import lock_that_forks_wait_for

# Threads that import a package and one of its modules at the same time can block each other.
_lock = lock_that_forks_wait_for()


def import_on_first_use(
    package: dict[str, Any],
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, from the imports that its source spells out."""
    source = ast.parse(Path(package["__file__"]).read_text("utf-8"))
    home = {
        alias.name: str(statement.module)
        for statement in ast.walk(source)
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }
    submodules = {module.name for module in pkgutil.iter_modules(package["__path__"])}

    def attribute(name: str) -> Any:
        if name in submodules and not name.startswith("_"):
            with _lock:
                return import_module(f"{package['__name__']}.{name}")
        if name not in package["__all__"]:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        with _lock:
            package[name] = getattr(import_module(home[name]), name)
        return package[name]

    return attribute, lambda: sorted({*package, *package["__all__"]})
