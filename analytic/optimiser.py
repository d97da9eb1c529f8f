"""L-BFGS with capped steps, for objectives whose value may be unknown.

The grid solver gives the evidence's gradient but not its value. Over a short step the gain is the
integral of the gradient, so the steps are capped where SciPy's line search would leap.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import ConvergenceError

type Function = Callable[[Floats], tuple[float | None, Floats]]
"""A point's value, if it is known, and its gradient."""

_MEMORY = 40
_SHORTEST = 1e-6


@dataclass(frozen=True, eq=False)
class Point:
    x: Floats
    gain: float
    """The objective here, less that at the start."""
    evaluations: int


def climb(function: Function, x: Floats, scale: Floats, reach: Floats) -> Iterator[Point]:
    """Yield ever higher points, until no step gains anything.

    `scale` is a guess at each coordinate's posterior sd, and `reach` its longest step.
    """
    value, gradient = function(x)
    gain, evaluations, trust = 0.0, 1, 1.0
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    yield Point(x, gain, evaluations)
    while gradient.any():
        step = _direction(gradient, pairs, scale**2)
        step *= min(1, trust / np.abs(step / reach).max())
        while True:
            if np.abs(step / reach).max() < _SHORTEST:
                return
            evaluations += 1
            try:
                new_value, new_gradient = function(x + step)
            except ConvergenceError:  # The step went where the noise is too small to solve for.
                new_value, new_gradient = -np.inf, -gradient
            slope, new_slope = gradient @ step, new_gradient @ step
            rise = (
                (slope + new_slope) / 2 if new_value is None or value is None else new_value - value
            )
            if new_value == -np.inf or not np.isfinite(rise + new_slope):
                step *= 0.2
            elif rise > 1e-4 * slope:
                break
            else:
                step *= np.clip(slope / (2 * (slope - rise)), 0.1, 0.5)
            trust = min(1, max(2 * np.abs(step / reach).max(), 0.05))
        if slope - new_slope > 1e-8 * slope:
            pairs.append((step, gradient - new_gradient))
        x, value, gradient, gain = x + step, new_value, new_gradient, gain + float(rise)
        trust = min(1, 1.5 * trust)
        yield Point(x, gain, evaluations)


def _direction(gradient: Floats, pairs: deque[tuple[Floats, Floats]], variance: Floats) -> Floats:
    if not pairs:
        direction = variance * gradient
        return direction * min(1.0, 3 / float(direction @ gradient) ** 0.5)
    direction, shares = gradient.copy(), []
    for step, change in reversed(pairs):
        shares.append(step @ direction / (step @ change))
        direction -= shares[-1] * change
    step, change = pairs[-1]
    direction *= variance * (step @ change) / (change @ (variance * change))
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change @ direction / (step @ change)) * step
    return direction
