"""Families with a variance for each order of interaction, or for each set of sites."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.families.base import Family, Parameter, Values, variance_parameter
from gaugewise.core.kernels import GradedKernel, Kernel, SubsetKernel
from gaugewise.core.kernels.interactions import identity_contrasts
from gaugewise.core.kernels.subsets import neighbour_sets
from gaugewise.core.library import Library
from gaugewise.core.space import Position


@dataclass(frozen=True)
class VarianceComponents(Family):
    """`variances[k]` is due to interactions of order k, up to `max_order` (None: all orders)."""

    max_order: int | None = None

    def __post_init__(self) -> None:
        if self.max_order is not None and self.max_order < 0:
            raise InputError(f"The highest order must be 0 or more, not {self.max_order}.")
        names = {None: "variance-components", 1: "additive", 2: "pairwise"}
        object.__setattr__(self, "name", names.get(self.max_order, f"order-{self.max_order}"))

    def parameters(self, library: Library, variance: float) -> dict[str, Parameter]:
        length = library.space.length
        orders = np.arange(1 + min(length, length if self.max_order is None else self.max_order))
        shares = np.maximum(orders, 1) ** -2.0
        # Sequences that are alike differ by less than the variance over the whole space.
        reach = np.clip(1 - np.square(library.frequencies).sum(axis=1).mean(), 0.01, None)
        typical = variance * shares / shares.sum() / reach
        return {"variances": variance_parameter(typical, variance, 1.5, 2.5)}

    def arrays(self, values: Values, library: Library, xp: Any) -> list[Any]:
        return [values["variances"]]

    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        return GradedKernel.variance_components(library.space, arrays[0])


@dataclass(frozen=True)
class OrderDiagonal(VarianceComponents):
    """The prior of a penalty on each one-hot weight that depends on its order (Theorem 6).

    `variances[k]` is the total for order k: a weight's is that divided by C(length, k).
    """

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", "order-diagonal")

    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        return GradedKernel(library.space, identity_contrasts(library.space), arrays[0])


@dataclass(frozen=True)
class Neighbour(Family):
    """`variances` of the constant, of single sites and of pairs of adjacent sites."""

    name = "neighbour"

    def parameters(self, library: Library, variance: float) -> dict[str, Parameter]:
        return {"variances": variance_parameter(np.full(3, variance / 2), variance, 1.5, 2.5)}

    def arrays(self, values: Values, library: Library, xp: Any) -> list[Any]:
        return [xp.dot(neighbour_sets(library.space)[1], values["variances"])]

    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        return SubsetKernel(library.space, neighbour_sets(library.space)[0], arrays[0])


@dataclass(frozen=True)
class GNK(Family):
    """The generalised NK prior, with one of `variances` for each neighbourhood.

    Give the neighbourhoods as lists of positions, or as k for each site with the next k sites.
    """

    neighbourhoods: int | Sequence[Sequence[Position]] = 2

    def __post_init__(self) -> None:
        adjacent = isinstance(self.neighbourhoods, int)
        object.__setattr__(self, "name", f"gnk-{self.neighbourhoods}" if adjacent else "gnk")

    def parameters(self, library: Library, variance: float) -> dict[str, Parameter]:
        shares = SubsetKernel.gnk(library.space, self._sets(library)).variances
        return {"variances": variance_parameter(variance * shares / shares.sum(), variance, 2, 1.5)}

    def arrays(self, values: Values, library: Library, xp: Any) -> list[Any]:
        return [values["variances"]]

    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        return SubsetKernel(library.space, self._sets(library), arrays[0])

    def _sets(self, library: Library) -> Sequence[Sequence[Position]]:
        if not isinstance(self.neighbourhoods, int):
            return self.neighbourhoods
        positions = library.space.positions
        return [positions[site : site + self.neighbourhoods + 1] for site in range(len(positions))]


@dataclass(frozen=True)
class ByCondition(Family):
    """A low-order function that all conditions share, plus a smaller one for each.

    The condition is the last site. `variances` and `differences` are the two's totals by order.
    """

    max_order: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", f"by-condition-{self.max_order}")

    def parameters(self, library: Library, variance: float) -> dict[str, Parameter]:
        order = min(self.max_order, library.space.length - 1)
        typical = VarianceComponents(order).parameters(library, variance)["variances"].typical
        return {
            "variances": variance_parameter(typical, variance, 1.5, 2.5),
            "differences": variance_parameter(typical / 10, variance, 1.5, 2.5),
        }

    def arrays(self, values: Values, library: Library, xp: Any) -> list[Any]:
        orders = np.array([len(members) for members in self._sets(library)])
        shares = 1 / np.bincount(orders)[orders]
        return [xp.concatenate([values[n][orders] * shares for n in ("variances", "differences")])]

    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        sets, condition = self._sets(library), library.space.positions[-1]
        return SubsetKernel(library.space, [*sets, *((*s, condition) for s in sets)], arrays[0])

    def _sets(self, library: Library) -> list[tuple[Position, ...]]:
        positions = library.space.positions[:-1]
        return [s for order in range(self.max_order + 1) for s in combinations(positions, order)]
