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

    def __call__(self, latent: Any, values: Values, xp: Any) -> Any:
        ramps = self._ramps(latent[..., None], xp) - self._ramps(np.zeros(1), np)
        return values["level"] + xp.sum(ramps * values["slopes"], axis=-1)

    def _ramps(self, latent: Any, xp: Any) -> Any:
        """The integral of each knot's hat function. The two outer hats stay at 1 outside."""
        step = 2 * self._REACH / (self.knots - 1)
        x = (latent + self._REACH) / step - np.arange(self.knots)
        rising, falling = xp.clip(1 + x, 0.0, 1.0), xp.clip(1 - x, 0.0, 1.0)
        first, last = np.eye(self.knots)[[0, -1]]
        before = (1 - first) * rising**2 / 2 + first * xp.minimum(x, 0.0)
        after = (1 - last) * (1 - falling**2) / 2 + last * xp.maximum(x, 0.0)
        return (before + after) * step


CURVES: dict[str, type[Curve]] = {"sigmoid": Sigmoid, "spline": Spline}
