"""Kernel families: some parameters, and one map from them to a kernel's arrays.

The map is written against an array library `xp`. Autograd's gives the evidence its gradient, and
PyTensor's lets PyMC sample the same parameters.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.kernels import Kernel, SumKernel, Term
from gaugewise.core.library import Library

type Values = Mapping[str, Any]
"""Parameter values by name, as arrays of any library."""


@dataclass(frozen=True, eq=False)
class Parameter:
    """An array of hyperparameters with a normal prior on its unconstrained scale."""

    link: Literal["identity", "log", "logit"]
    typical: Floats | float
    """The prior's centre, on the natural scale. It also gives the shape."""
    spreads: tuple[float, ...]
    """Prior sds of nested deviations: one shared by all entries, then one for each index along
    the first axis, and so on. Entries that the data say little about follow their neighbours."""
    lower: Floats | float = 0.0
    informed: Floats | float = 1.0
    """Roughly what share of the rows bear on each entry. It scales the optimiser's steps."""

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.typical)

    @property
    def centre(self) -> Floats:
        return self.unconstrain(self.typical)

    def constrain(self, free: Any, xp: Any, lower: Any = None) -> Any:
        lower = self.lower if lower is None else lower
        if self.link == "identity":
            return free
        if self.link == "log":
            return xp.exp(free) + lower
        return (1 + xp.exp(-free)) ** -1.0 * (1 - lower) + lower

    def unconstrain(self, value: ArrayLike) -> Floats:
        value = np.broadcast_to(np.asarray(value, float), self.shape)
        if self.link == "identity":
            return np.array(value)
        if self.link == "log":
            return np.log(np.maximum(value - self.lower, np.maximum(self.lower, 1e-290) * 1e-6))
        share = np.clip((value - self.lower) / (1 - self.lower), 1e-12, 1 - 1e-12)
        return np.log(share / (1 - share))

    def precision_times(self, deviation: Floats) -> Floats:
        """The prior's precision matrix times a deviation from its centre."""
        shape = self.shape
        result, coarser = np.zeros(shape), np.zeros(())
        for level in range(len(shape) + 1):
            # Means over the axes from `level` on are the covariance's eigenvectors.
            eigenvalue = sum(
                spread**2 * math.prod(shape[depth:])
                for depth, spread in enumerate(self.spreads)
                if depth >= level
            )
            finer = deviation.mean(axis=tuple(range(level, len(shape))), keepdims=True)
            result, coarser = result + (finer - coarser) / eigenvalue, finer
        return result

    def guess_sd(self, n_rows: int) -> Floats:
        """A guess at each entry's posterior sd, on the unconstrained scale."""
        precision = self.spreads[-1] ** -2.0 + 0.1 * n_rows * np.asarray(self.informed)
        return np.broadcast_to(precision**-0.5, self.shape)

    def checked(self, name: str, value: ArrayLike) -> Floats:
        """A value that the user fixes, spread to this parameter's shape."""
        try:
            fixed = np.asarray(value, float)
            if fixed.size > 1 and fixed.size == math.prod(self.shape):
                fixed = fixed.reshape(self.shape)
            fixed = np.array(np.broadcast_to(fixed, self.shape))
        except ValueError:
            wanted = f"one number or {math.prod(self.shape)}" if self.shape else "one number"
            raise InputError(f"{name} takes {wanted}, not {value!r}.") from None
        if not np.isfinite(fixed).all() or (self.link == "log" and fixed.min() < 0):
            bound = " and not negative" if self.link == "log" else ""
            raise InputError(f"{name} must be finite{bound}, not {value!r}.")
        if self.link == "logit" and not ((fixed > self.lower) & (fixed < 1)).all():
            lowest = np.max(self.lower)
            raise InputError(
                f"Invalid kernel: {name} must lie strictly between {lowest:.3g} and 1, "
                f"not at {value!r}."
            )
        return fixed


class Family(ABC):
    """A kernel with parameters to learn. `a + b` is the family of their sums."""

    name: str

    @abstractmethod
    def parameters(self, library: Library, variance: float) -> dict[str, Parameter]:
        """The parameters, with priors for a function of about this variance."""

    @abstractmethod
    def arrays(self, values: Values, library: Library, xp: Any) -> list[Any]:
        """The kernel's learnable arrays, in the order of `Kernel.gradient`."""

    @abstractmethod
    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        """The kernel that has these arrays."""

    def kernel(self, values: Values, library: Library) -> Kernel:
        return self.from_arrays(self.arrays(values, library, np), library)

    def term_arrays(self, values: Values, library: Library, xp: Any) -> list[list[Any]]:
        """`arrays`, for each term of the kernel."""
        return [self.arrays(values, library, xp)]

    @property
    def terms(self) -> Sequence[Family]:
        return (self,)

    def __add__(self, other: Family) -> Sum:
        return Sum((*self.terms, *other.terms))


@dataclass(frozen=True)
class Sum(Family):
    """Independent functions, added. Parameters are named like `additive.variances`."""

    parts: tuple[Family, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", "+".join(part.name for part in self.parts))

    @property
    def terms(self) -> Sequence[Family]:
        return self.parts

    def parameters(self, library: Library, variance: float) -> dict[str, Parameter]:
        found = {}
        for index, (prefix, part) in enumerate(self._named()):
            for name, parameter in part.parameters(library, variance / len(self.parts)).items():
                if sum(p.name == part.name for p in self.parts[:index]):
                    # Twin terms that start alike would stay alike.
                    typical = parameter.constrain(parameter.centre - 0.5 * index, np)
                    parameter = replace(parameter, typical=typical)
                found[prefix + name] = parameter
        return found

    def arrays(self, values: Values, library: Library, xp: Any) -> list[Any]:
        return [array for arrays in self.term_arrays(values, library, xp) for array in arrays]

    def term_arrays(self, values: Values, library: Library, xp: Any) -> list[list[Any]]:
        return [
            part.arrays(
                {n.removeprefix(prefix): v for n, v in values.items() if n.startswith(prefix)},
                library,
                xp,
            )
            for prefix, part in self._named()
        ]

    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        remaining = list(arrays)
        terms: list[Term] = []
        for part in self.parts:
            count = 2 if np.ndim(remaining[0]) == 0 else 1  # A product starts with its variance.
            terms += part.from_arrays(remaining[:count], library).terms
            del remaining[:count]
        return SumKernel(tuple(terms))

    def _named(self) -> list[tuple[str, Family]]:
        names = [part.name for part in self.parts]
        return [
            (f"{part.name}{index + 1}." if names.count(part.name) > 1 else f"{part.name}.", part)
            for index, part in enumerate(self.parts)
        ]


@dataclass(frozen=True)
class Given(Family):
    """One kernel, with nothing to learn."""

    value: Kernel
    name = "given"

    def parameters(self, library: Library, variance: float) -> dict[str, Parameter]:
        return {}

    def arrays(self, values: Values, library: Library, xp: Any) -> list[Any]:
        return []

    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        return self.value

    def term_arrays(self, values: Values, library: Library, xp: Any) -> list[list[Any]]:
        return [[] for _ in self.value.terms]

    def __add__(self, other: Family) -> Sum:
        raise InputError("Add kernels to kernels, and families to families.")


def variance_parameter(typical: Floats | float, total: float, *spreads: float) -> Parameter:
    """Variances, kept a little above zero so that noiseless data leave the solvers well posed."""
    return Parameter("log", typical, spreads, lower=1e-10 * total)
