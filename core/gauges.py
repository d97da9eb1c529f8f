"""Gauges and the other coefficient systems: one small matrix per site says what a weight means."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gaugewise.core.arrays import Codes, Floats, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.kronecker import Kronecker
from gaugewise.core.library import Library
from gaugewise.core.pi import Pi, plain_pi, resolve_pi, unreadable_pi
from gaugewise.core.space import SEPARATOR, Space, has_conditions, without_condition

LAMBDA_PI_GAUGES = ("zero-sum", "wild-type", "hierarchical", "lambda-pi", "trivial")
BASES = ("background-averaged", "fourier", "walsh-hadamard")
GAUGE_NAMES = LAMBDA_PI_GAUGES + BASES


@dataclass(frozen=True)
class Gauge:
    """What a weight means. Use the named constructors; any gauge can be chosen after the fit."""

    name: str
    lam: float = math.inf
    pi: Any = "uniform"
    reference: str | None = None

    def __post_init__(self) -> None:
        if self.name not in GAUGE_NAMES:
            raise InputError(f"Unknown gauge {self.name!r}. Choose from {', '.join(GAUGE_NAMES)}.")
        if not self.lam >= 0:
            raise InputError(f"lambda must lie between 0 and infinity, not at {self.lam}.")
        try:
            object.__setattr__(self, "pi", plain_pi(self.pi))
        except InputError:
            raise
        except (TypeError, ValueError):
            raise unreadable_pi(self.pi) from None

    @classmethod
    def zero_sum(cls) -> Gauge:
        """Weights are deviations from averages over all letters."""
        return cls("zero-sum")

    @classmethod
    def wild_type(cls, sequence: str | None = None) -> Gauge:
        """Weights are mutations' effects and epistasis in `sequence`, or the data's wild type."""
        return cls("wild-type", pi="wild-type", reference=sequence)

    @classmethod
    def hierarchical(cls, pi: Pi = "library") -> Gauge:
        """Weights are deviations from averages under `pi`: by default, the library's letters."""
        return cls("hierarchical", pi=pi)

    @classmethod
    def lambda_pi(cls, lam: float, pi: Pi = "uniform") -> Gauge:
        """Any member of the family. A larger `lam` moves weight to lower orders."""
        return cls("lambda-pi", lam=float(lam), pi=pi)

    @classmethod
    def trivial(cls) -> Gauge:
        """lambda = 0: the weight of a whole sequence is its value, and all others are zero."""
        return cls("trivial", lam=0.0)

    @classmethod
    def background_averaged(cls, reference: str | None = None) -> Gauge:
        """Effects of mutations away from `reference`, averaged over the other sites."""
        return cls("background-averaged", reference=reference)

    @classmethod
    def fourier(cls, reference: str | None = None) -> Gauge:
        """Orthonormal coefficients. `reference` defaults to the wild type, else first letters."""
        return cls("fourier", reference=reference)

    @classmethod
    def walsh_hadamard(cls, reference: str | None = None) -> Gauge:
        """Fourier coefficients for two letters a site, with +1 for the reference's letter."""
        return cls("walsh-hadamard", reference=reference)

    @classmethod
    def named(
        cls,
        name: str,
        lam: float | None = None,
        pi: Pi | None = None,
        wild_type: str | None = None,
    ) -> Gauge:
        """The gauge that command-line options describe."""
        name = name.lower().replace("_", "-")
        cls(name)
        if (lam is not None) != (name == "lambda-pi"):
            raise InputError("The lambda-pi gauge needs a lambda, and no other gauge takes one.")
        if pi is not None and name not in ("lambda-pi", "hierarchical"):
            raise InputError(f"The {name} gauge sets its own pi; use hierarchical or lambda-pi.")
        if pi is None:
            pi = {"hierarchical": "library", "wild-type": "wild-type"}.get(name, "uniform")
        if lam is None:
            lam = 0.0 if name == "trivial" else math.inf
        return cls(name, lam, pi, wild_type)

    @classmethod
    def supported_by(cls, library: Library) -> Gauge:
        """The default gauge, which averages only over sequences like those measured."""
        if library.is_balanced:
            return cls.zero_sum()
        if library.wild_type is not None:
            at_wild_type = library.frequencies[np.arange(library.space.length), library.wild_type]
            if at_wild_type.mean() > 0.5:
                return cls.wild_type()
        return cls.hierarchical()

    def on(self, library: Library | Space) -> SiteGauge:
        """This gauge's matrices for the letters of a library, or of a whole space."""
        if isinstance(library, Space):
            library = Library.complete(library)
        reference = self._reference_codes(library)
        if self.name == "walsh-hadamard" and library.averaged.sum(axis=1).max() > 2:
            raise InputError("Walsh-Hadamard coefficients need two letters a site; use fourier.")
        return SiteGauge(self, library, resolve_pi(self.pi, library, reference), reference)

    def _reference_codes(self, library: Library) -> Codes | None:
        if self.name not in BASES and self.pi != "wild-type":
            return None
        if self.reference is not None:
            space = library.space
            if not has_conditions(space) or SEPARATOR in self.reference:
                return space.encode([self.reference], lambda _: "the wild type")[0]
            codes = without_condition(space).encode([self.reference], lambda _: "the wild type")[0]
            return np.r_[codes, 0].astype(np.int16)
        if library.wild_type is not None:
            return library.wild_type
        if self.name in ("fourier", "walsh-hadamard"):
            return library.averaged.argmax(axis=1).astype(np.int16)
        raise InputError(
            f"The {self.name} gauge needs a wild type, and this library is not built around one "
            "sequence. Give it with --wild-type SEQUENCE, or to the gauge's constructor."
        )


@dataclass(frozen=True, eq=False)
class SiteGauge:
    """A gauge applied to a library. Along a feature axis, 0 is "any letter" and c + 1 letter c."""

    gauge: Gauge
    library: Library
    pi: Floats
    reference: Codes | None

    @property
    def space(self) -> Space:
        return self.library.space

    @property
    def eta(self) -> float:
        return 1.0 if math.isinf(self.gauge.lam) else self.gauge.lam / (1 + self.gauge.lam)

    @cached_property
    def listed(self) -> Mask:
        """The letters that have coefficients; a reference letter's would be zero or redundant."""
        orthonormal = self.gauge.name in ("fourier", "walsh-hadamard")
        listed = (self.library.averaged if orthonormal else self.library.listed).copy()
        if self.reference is not None and self.gauge.name in ("wild-type", *BASES):
            listed[np.arange(self.space.length), self.reference] = False
        else:
            listed |= self.pi > 0
        return listed

    @cached_property
    def tables(self) -> Floats:
        """(length, width + 1, width): each site's factor of the map from function to weights."""
        letters = np.eye(self.space.width) * self.space.mask[:, :, None]
        if self.gauge.name in LAMBDA_PI_GAUGES:
            star = self.eta * self.pi
            rows = letters - star[:, None, :]
        else:
            assert self.reference is not None
            reference = np.eye(self.space.width)[self.reference]
            if self.gauge.name == "background-averaged":
                star, rows = self.pi, letters - reference[:, None, :]
            else:
                covered = np.maximum(self.library.averaged, reference)
                root = np.sqrt(covered.sum(axis=1, keepdims=True))
                star = covered / root
                others = (covered - reference) / np.where(root > 1, root - 1, 1)
                rows = letters + ((reference - others) / root)[:, None, :]
        return np.concatenate([star[:, None, :], rows * self.space.mask[:, :, None]], axis=1)

    def projection(self, site: int) -> Floats:
        """One site's factor of the projection of weights onto the gauge (eq 2)."""
        self.require_lambda_pi()
        size = self.space.sizes[site]
        from_function = self.tables[site, : size + 1, :size]
        star = np.r_[self.eta, np.full(size, 1 / (1 + self.gauge.lam))]
        return np.column_stack([star, from_function])

    def constraint(self, site: int) -> Floats:
        """The vector b to which weights in the gauge are orthogonal along this site (eq 5)."""
        self.require_lambda_pi()
        return np.r_[-1 / (1 + self.gauge.lam), self.eta * self.pi[site, : self.space.sizes[site]]]

    def project(self, weights: Floats) -> Floats:
        """Gauge-fix weights whose last axes are the sites, each of size letters + 1."""
        self.require_lambda_pi()
        return self.coefficients(weights)

    def coefficients(self, weights: Floats) -> Floats:
        """The same for any coefficient system. Entries for letters not listed mean nothing."""
        sites = [
            table[: size + 1, :size] @ np.c_[np.ones(size), np.eye(size)]
            for table, size in zip(self.tables, self.space.sizes, strict=True)
        ]
        lead = weights.shape[: -self.space.length]
        # Each factor moves one axis to the end, so the leading axes go round and come back.
        moved = np.moveaxis(weights.reshape(math.prod(lead), -1), 0, 1)
        return Kronecker(sites)(moved).reshape(weights.shape)

    def check_features(self, words: Codes) -> None:
        """Refuse features that a basis has no coefficient for."""
        if self.gauge.name not in BASES:
            return
        allowed = self.listed.copy()
        if self.gauge.name == "background-averaged":
            allowed = np.arange(self.space.width) != np.asarray(self.reference)[:, None]
        allowed = np.c_[np.ones(self.space.length, bool), allowed]
        for row, site in np.argwhere(~allowed[np.arange(self.space.length), words])[:1]:
            raise InputError(
                f"There is no {self.gauge.name} coefficient for {self.space.positions[site]}="
                f"{self.space.alphabets[site][words[row, site] - 1]}: that is the reference's "
                "letter, or one that the library lacks."
            )

    def require_lambda_pi(self) -> None:
        if self.gauge.name in BASES:
            raise InputError(
                f"{self.gauge.name} coefficients are a basis, not a gauge of one-hot weights. "
                f"Use one of {', '.join(LAMBDA_PI_GAUGES)} here."
            )

    @property
    def description(self) -> str:
        """The gauge and its pi, in words."""
        parts = [self.gauge.name]
        if self.gauge.name == "lambda-pi":
            parts.append(f"lambda = {self.gauge.lam:g}")
        if self.reference is not None:
            space, where = self.space, ""
            if has_conditions(space):
                space, where = (
                    without_condition(space),
                    f" in {space.alphabets[-1][self.reference[-1]]}",
                )
            parts.append(f"reference {space.decode(self.reference[: space.length])[0]}{where}")
        pi = self.gauge.pi if isinstance(self.gauge.pi, str) else "given"
        meaning = {
            "uniform": "pi uniform over the listed letters",
            "library": "pi the library's letter frequencies",
            "wild-type": "pi on the reference",
        }
        parts.append(meaning.get(pi, "pi as given"))
        if pi in ("uniform", "library") and (self.library.listed > self.library.averaged).any():
            parts.append("leaving out stops and gaps")
        return ", ".join(parts)
