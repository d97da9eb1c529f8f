"""Kernel families, and the names that `--kernel` knows them by."""

import re
from collections.abc import Callable
from functools import reduce
from operator import add

from gaugewise.core.errors import InputError
from gaugewise.core.families.base import Family, Given, Parameter, Sum
from gaugewise.core.families.interactions import (
    GNK,
    ByCondition,
    Neighbour,
    OrderDiagonal,
    VarianceComponents,
)
from gaugewise.core.families.products import (
    Connectedness,
    General,
    Geometric,
    Jenga,
    LambdaPiDiagonal,
    ProductFamily,
    SharedLetters,
    WalshHadamardDiagonal,
    WildTypeDiagonal,
)
from gaugewise.core.kernels import Kernel

__all__ = [
    "FAMILIES",
    "GNK",
    "ByCondition",
    "Connectedness",
    "Family",
    "General",
    "Geometric",
    "Jenga",
    "LambdaPiDiagonal",
    "Neighbour",
    "OrderDiagonal",
    "Parameter",
    "ProductFamily",
    "SharedLetters",
    "Sum",
    "VarianceComponents",
    "WalshHadamardDiagonal",
    "WildTypeDiagonal",
    "as_family",
]

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Geometric(),
        Connectedness(),
        Jenga(),
        SharedLetters(),
        General(),
        VarianceComponents(),
        VarianceComponents(1),
        VarianceComponents(2),
        Neighbour(),
        OrderDiagonal(),
        LambdaPiDiagonal(),
        WildTypeDiagonal(),
        WalshHadamardDiagonal(),
    )
}
_NUMBERED: dict[str, Callable[[int], Family]] = {
    "order": VarianceComponents,
    "gnk": GNK,
    "by-condition": ByCondition,
}
_OTHER_NAMES = {
    "vc": "variance-components",
    "variance-component": "variance-components",
    "neighbor": "neighbour",
    "product": "general",
    "general-product": "general",
    "gnk": "gnk-2",
}


def as_family(kernel: str | Family | Kernel) -> Family:
    """The family for a name such as `jenga`, `order-3` or `additive+geometric`, or a kernel."""
    if isinstance(kernel, Kernel):
        return Given(kernel)
    if isinstance(kernel, Family):
        return kernel
    return reduce(add, map(_named, str(kernel).split("+")))


def _named(name: str) -> Family:
    key = name.strip().lower().replace("_", "-")
    key = _OTHER_NAMES.get(key, key)
    if key in FAMILIES:
        return FAMILIES[key]
    if match := re.fullmatch(r"(order|gnk|by-condition)-(\d+)", key):
        return _NUMBERED[match[1]](int(match[2]))
    raise InputError(
        f"Unknown kernel {name!r}. Choose from {', '.join(FAMILIES)}, order-K and gnk-K, "
        "or add some with +."
    )
