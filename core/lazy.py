"""Public names that import their module on first use, since PyMC alone takes seconds to load."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazy_exports(
    package: str, names: Mapping[str, Sequence[str]], modules: Mapping[str, str] | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`. Module paths start below gaugewise."""
    homes = {name: module for module, listed in names.items() for name in listed}
    modules = modules or {}
    public = sorted([*homes, *modules])

    def find(name: str) -> Any:
        if name in modules:
            return importlib.import_module(f"gaugewise.{modules[name]}")
        if name in homes:
            return getattr(importlib.import_module(f"gaugewise.{homes[name]}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: public, public
