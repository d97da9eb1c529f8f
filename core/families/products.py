"""Families of product kernels, from one decay rate to a free covariance at each site."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.families.base import Family, Parameter, Values, variance_parameter
from gaugewise.core.families.letters import letter_properties
from gaugewise.core.gauges import Gauge
from gaugewise.core.kernels import Kernel, ProductKernel
from gaugewise.core.kernels.product import unit_diagonal
from gaugewise.core.library import Library
from gaugewise.core.pi import Pi

_ROWS_FOR_FREEDOM = 150


class ProductFamily(Family):
    """An overall `variance` times one factor a site. A subclass gives the factors."""

    @abstractmethod
    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        """The parameters of the factors."""

    @abstractmethod
    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        """A (length, width, width) stack of covariance matrices."""

    def parameters(self, library: Library, variance: float) -> dict[str, Parameter]:
        overall = variance_parameter(variance, variance, 2.0)
        return {"variance": overall, **self.site_parameters(library)}

    def arrays(self, values: Values, library: Library, xp: Any) -> list[Any]:
        return [values["variance"], self.factors(values, library, xp)]

    def from_arrays(self, arrays: Sequence[Floats], library: Library) -> Kernel:
        return ProductKernel(library.space, arrays[1], float(arrays[0]))


@dataclass(frozen=True)
class Geometric(ProductFamily):
    """Every mutation multiplies the correlation by `beta`."""

    name = "geometric"

    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        return {"beta": Parameter("logit", _typical_decay(library), (2.0,))}

    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        decay = values["beta"] * xp.ones((library.space.length, 1, 1))
        return unit_diagonal(decay, library.space.width, xp)


@dataclass(frozen=True)
class Connectedness(ProductFamily):
    """A mutation at site p multiplies the correlation by `z[p]`."""

    name = "connectedness"

    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        typical = np.full(library.space.length, _typical_decay(library))
        lowest = -1 / np.maximum(library.space.sizes - 1, 1)
        spreads = (2.0, 1.5 * _by_site(library))
        return {"z": Parameter("logit", typical, spreads, lowest, _site_shares(library))}

    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        return unit_diagonal(values["z"][:, None, None], library.space.width, xp)


@dataclass(frozen=True)
class Jenga(ProductFamily):
    """Changing letter c to d at site p multiplies the correlation by `z[p, c] * z[p, d]`."""

    name = "jenga"

    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        typical = np.full(library.space.mask.shape, np.sqrt(_typical_decay(library)))
        spreads = (2.0, _by_site(library), _by_letter(library))
        return {"z": Parameter("logit", typical, spreads, 0.0, _letter_shares(library))}

    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        z = values["z"]
        return unit_diagonal(z[:, :, None] * z[:, None, :], library.space.width, xp)


@dataclass(frozen=True)
class SharedLetters(Jenga):
    """Jenga, times a similarity of letters that all sites share.

    Each letter has learned `properties`, and each site a learned `relevance` of each property. So
    a letter that a site never showed behaves like the similar letters that it did.
    """

    name = "shared-letters"

    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        properties, which = letter_properties(library.space)
        seen = np.bincount(which.ravel(), _letter_shares(library).ravel(), len(properties))
        shape = (properties.shape[1], library.space.length)
        relevance = np.full(shape, -np.log(_typical_decay(library)) / (4 * shape[0]))
        return {
            **super().site_parameters(library),
            "properties": Parameter(
                "identity",
                properties,
                (0, 0, 0.5 * _freedom(library, seen * shape[0])),
                0,
                seen[:, None] / shape[0],
            ),
            "relevance": Parameter(
                "log",
                relevance,
                (1.5, 1.0, 1.5 * _freedom(library, _site_shares(library) / shape[0])),
                0.0,
                _site_shares(library) / (2 * shape[0]),
            ),
        }

    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        which = letter_properties(library.space)[1]
        points = values["properties"][which] * xp.sqrt(values["relevance"]).T[:, None, :]
        squares = xp.sum(points**2, axis=2)
        inner = xp.matmul(points, xp.swapaxes(points, 1, 2))
        similarity = xp.exp(2 * inner - squares[:, :, None] - squares[:, None, :])
        return super().factors(values, library, xp) * similarity


@dataclass(frozen=True)
class General(ProductFamily):
    """Any covariance between the letters of each site, shrunk toward a simpler family's.

    With R R' the simpler factor, a site's is S R (I + X) (I + X)' R' S. `mixing` is X, and
    `scale` the diagonal of S, which lets a letter damp or amplify the effects of all other sites.
    """

    name = "general"

    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        length, width = library.space.mask.shape
        informed = _site_shares(library)[:, None, None] / width
        mixing = np.zeros((length, width, width))
        scale = np.ones((length, width))
        return {
            **flexible_family(library).site_parameters(library),
            "mixing": Parameter(
                "identity",
                mixing,
                (0, 0, 0, 0.4 / np.sqrt(width) * _by_letter(library)),
                0,
                2 * informed,
            ),
            "scale": Parameter(
                "log", scale, (0, 0, 0.3 * _by_letter(library)), 0.0, 4 * _letter_shares(library)
            ),
        }

    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        identity = np.eye(library.space.width)
        simpler = flexible_family(library).factors(values, library, xp)
        root = xp.linalg.cholesky(simpler + 1e-10 * identity)
        root = xp.matmul(root, values["mixing"] + identity) * values["scale"][:, :, None]
        return _unit_mean_variance(xp.matmul(root, xp.swapaxes(root, 1, 2)), library, xp)


@dataclass(frozen=True)
class LambdaPiDiagonal(ProductFamily):
    """The prior of a penalty lambda ** order * prod(pi) on each one-hot weight (Theorem 5)."""

    pi: Pi = "uniform"
    name = "lambda-pi-diagonal"

    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        decay = _typical_decay(library)
        typical = library.space.sizes.mean() * decay / (1 - decay)
        return {"lambda": Parameter("log", typical, (2.0,))}

    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        space = library.space
        covered = Library(space, space.mask, library.counts + space.mask)
        pi = Gauge.hierarchical(self.pi).on(covered).pi
        if self.pi in ("uniform", "library"):  # A gauge leaves stops out; a prior cannot.
            pi = space.mask.astype(float) if self.pi == "uniform" else covered.counts
            pi = pi / pi.sum(axis=1, keepdims=True)
        if not pi[space.mask].all():
            raise InputError("This prior needs pi above 0 for every letter, or it is improper.")
        inverse = np.eye(space.width) / np.where(space.mask, pi, 1)[:, :, None]
        return _unit_mean_variance(values["lambda"] ** -1.0 * inverse + 1, library, xp)


@dataclass(frozen=True)
class WildTypeDiagonal(ProductFamily):
    """The prior of a penalty prod(rho[p]) on each weight of the wild-type basis (Theorem 8).

    `variance` is the function's at the wild type.
    """

    name = "wild-type-diagonal"

    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        decay = _typical_decay(library)
        typical = np.full(library.space.length, decay / (1 - decay))
        return {
            "rho": Parameter("log", typical, (2.0, _by_site(library)), 0.0, _site_shares(library))
        }

    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        mutant = 1 - Gauge.wild_type().on(library).pi
        own = np.eye(library.space.width) * mutant[:, :, None]
        return values["rho"][:, None, None] ** -1.0 * own + 1


@dataclass(frozen=True)
class WalshHadamardDiagonal(ProductFamily):
    """The prior of a penalty prod(rho[p]) on each Walsh-Hadamard weight (Theorem 8)."""

    name = "walsh-hadamard-diagonal"

    def site_parameters(self, library: Library) -> dict[str, Parameter]:
        if library.space.width > 2:
            raise InputError(f"The {self.name} prior needs two letters a site; use connectedness.")
        decay = _typical_decay(library)
        typical = np.full(library.space.length, (1 + decay) / (1 - decay))
        return {
            "rho": Parameter(
                "log", typical, (2.0, 1.5 * _by_site(library)), 0.0, _site_shares(library)
            )
        }

    def factors(self, values: Values, library: Library, xp: Any) -> Any:
        decay = (values["rho"] - 1) / (values["rho"] + 1)
        return unit_diagonal(decay[:, None, None], library.space.width, xp)


def flexible_family(library: Library) -> ProductFamily:
    """The richest family that small tables support: large alphabets need their letters shared."""
    if library.space.width == 2:
        return Connectedness()
    return SharedLetters() if np.median(library.space.sizes) >= 10 else Jenga()


def _frequencies(library: Library) -> Floats:
    return library.counts / library.counts.sum(axis=1, keepdims=True)


def _letter_shares(library: Library) -> Floats:
    return _frequencies(library) * (1 - _frequencies(library))


def _site_shares(library: Library) -> Floats:
    """The chance that two sequences of the library differ at each site."""
    return _letter_shares(library).sum(axis=1)


def _freedom(library: Library, shares: Floats) -> float:
    """A factor on the prior spread of entries that these shares of the sequences inform.

    A variance fitted to a few rows would follow their noise, and make them look exact. So entries
    are held near their neighbours until a typical one has a hundred rows or so.
    """
    rows = library.counts[0].sum() * np.median(shares[shares > 0]) if shares.any() else 1.0
    return float(np.sqrt(rows / (rows + _ROWS_FOR_FREEDOM)))


def _by_site(library: Library) -> float:
    return _freedom(library, _site_shares(library))


def _by_letter(library: Library) -> float:
    return _freedom(library, _letter_shares(library))


def _typical_decay(library: Library) -> float:
    """The factor a mutation at which two typical sequences have a correlation of 1/4."""
    return float(0.25 ** (1 / max(_site_shares(library).sum(), 1.5)))


def _unit_mean_variance(factors: Any, library: Library, xp: Any) -> Any:
    weights = np.eye(library.space.width) * _frequencies(library)[:, :, None]
    return factors / xp.sum(factors * weights, axis=(1, 2), keepdims=True)
