"""Global epistasis: an increasing curve from a latent trait to the assay's response.

The latent's shift, scale and sign are gauge freedoms too, and each curve fixes all three.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import logit

from gaugewise.core.arrays import Floats
from gaugewise.core.families.base import Parameter, Values


class Curve(ABC):
    name: ClassVar[str]
    standardises: ClassVar[bool]
    """Whether the latent is shifted and scaled to mean 0 and sd 1 over the sequences measured."""

    @abstractmethod
    def parameters(self, response: Floats) -> dict[str, Parameter]:
        """With priors that follow these rough responses."""

    @abstractmethod
    def guess(self, response: Floats) -> Floats:
        """A rough latent for each response."""

    @abstractmethod
    def straightened(self, response: Floats, fitted: Floats) -> tuple[Values, Floats]:
        """Parameters that bend little over `response`, and the latents that then give `fitted`."""

    @abstractmethod
    def __call__(self, latent: Any, values: Values, xp: Any) -> Any:
        """The response, in the array library `xp`."""


@dataclass(frozen=True)
class Sigmoid(Curve):
    """bottom + height * logistic(latent). The latent is in log odds, and 0 at the midpoint."""

    name = "sigmoid"
    standardises = False

    def parameters(self, response: Floats) -> dict[str, Parameter]:
        bottom, height = self._range(response)
        sharpness = 30 / height**2
        return {
            "bottom": Parameter("identity", bottom, (height / 2,), informed=sharpness),
            "height": Parameter("log", height, (0.5,), informed=30.0),
        }

    def guess(self, response: Floats) -> Floats:
        bottom, height = self._range(response)
        return logit(np.clip((response - bottom) / height, 0.05, 0.95))

    def straightened(self, response: Floats, fitted: Floats) -> tuple[Values, Floats]:
        low, high = np.quantile(response, [0.002, 0.998])
        span = high - low or self._range(response)[1]
        bottom, height = low - span / 2, 2 * span
        latent = logit(np.clip((fitted - bottom) / height, 0.02, 0.98))
        return {"bottom": np.array(bottom), "height": np.array(height)}, latent

    def __call__(self, latent: Any, values: Values, xp: Any) -> Any:
        return values["bottom"] + values["height"] * (1 + xp.tanh(latent / 2)) / 2

    def _range(self, response: Floats) -> tuple[float, float]:
        low, high = np.quantile(response, [0.05, 0.998])
        return float(low), float(high - low) or float(np.ptp(response)) or 1.0


@dataclass(frozen=True)
class Spline(Curve):
    """A monotone quadratic spline with positive `slopes` at even knots, linear beyond them.

    `level` is the response at a latent of 0, its mean.
    """

    knots: int = 9
    name = "spline"
    standardises = True
    _REACH = 3.0

    def parameters(self, response: Floats) -> dict[str, Parameter]:
        spread = float(response.std()) or 1.0
        slopes = np.full(self.knots, spread)
        return {
            "level": Parameter("identity", float(response.mean()), (spread,), informed=spread**-2),
            "slopes": Parameter("log", slopes, (1.0, 1.5), informed=1 / self.knots),
        }

    def guess(self, response: Floats) -> Floats:
        return (response - response.mean()) / (response.std() or 1.0)

    def straightened(self, response: Floats, fitted: Floats) -> tuple[Values, Floats]:
        line = {name: np.asarray(p.typical) for name, p in self.parameters(response).items()}
        return line, (fitted - line["level"]) / line["slopes"][0]

    def __call__(self, latent: Any, values: Values, xp: Any) -> Any:
        knots, step = np.linspace(-self._REACH, self._REACH, self.knots, retstep=True)
        slopes, piece = values["slopes"], xp.floor((latent - knots[0]) / step).astype("int64")
        piece = xp.clip(piece + 1, 0, self.knots)
        if slopes.ndim > 1:  # Each draw has pieces of its own.
            piece = piece + (self.knots + 1) * np.arange(len(slopes))[:, None]
        a, b, c = (xp.dot(slopes, m).ravel()[piece] for m in _polynomials(knots, step))
        return values["level"] + a + latent * (b + latent * c)


def _polynomials(knots: Floats, step: float) -> tuple[Floats, Floats, Floats]:
    """(slopes, pieces): the maps to the constant, linear and square terms of each piece.

    The slope is linear between knots, so the curve is a line plus a half parabola from each.
    """
    identity = np.eye(len(knots))
    bends = -np.diff(identity) @ np.diff(identity).T / (2 * step)
    passed = np.triu(np.ones((len(knots), len(knots) + 1)), 1)
    constant = bends @ (knots[:, None] ** 2 * passed - np.minimum(knots, 0)[:, None] ** 2)
    return constant, identity[:, :1] - 2 * (bends * knots) @ passed, bends @ passed


CURVES: dict[str, type[Curve]] = {"sigmoid": Sigmoid, "spline": Spline}
