"""Aitken's extrapolation, for parameters that creep because the latent makes up for each step."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from gaugewise.analytic.evidence import ParameterVector
from gaugewise.core.arrays import Floats
from gaugewise.core.families.base import Parameter, Values

_PARALLEL = 0.95
_MOST_STEPS = 20
_LONGEST = 0.3
"""In prior sds."""


class Extrapolation:
    """When two steps in a row point the same way, take the rest of their geometric series."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self._layout = ParameterVector(parameters)
        self._unit = self._layout.step_sizes(0)
        self._earlier: Floats | None = None

    def after(self, start: Values, end: Values) -> Values:
        """Where to go on from after this step, or nothing to go on from its end."""
        point = self._layout.vector(end)
        step, earlier = (point - self._layout.vector(start)) / self._unit, self._earlier
        self._earlier = step
        if earlier is None:
            return {}
        now, before = np.linalg.norm(step), np.linalg.norm(earlier)
        if not (now < before and step @ earlier > _PARALLEL * now * before):
            return {}
        self._earlier = None
        steps = min(now / (before - now), _MOST_STEPS, _LONGEST / np.abs(step).max())
        return self._layout.values(point + steps * step * self._unit, np)
