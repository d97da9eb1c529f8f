"""Gauss-Newton steps for a curve's parameters, with the latent following.

Taking turns would creep: on precise data, the latent makes up for 99% of a change in the curve.
"""

from __future__ import annotations

from collections.abc import Callable

import autograd
import numpy as np

from gaugewise.analytic.evidence import ParameterVector
from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.families.base import Values
from gaugewise.core.likelihoods import Observed
from gaugewise.core.observation import ModelParameters, Observation

_LONGEST = 0.3
"""In prior sds, the units of everything here."""
_DIFFERENCE = 1e-6


class JointSteps:
    def __init__(self, observation: Observation, parameters: ModelParameters) -> None:
        names = observation.curve.parameters(parameters.data.y) if observation.curve else {}
        free = {name: p for name, p in parameters.free.items() if name in names}
        self.applies = bool(free) and not observation.standardises
        """A standardised latent cannot shift or stretch, and those are what creep."""
        self._observation, self._layout = observation, ParameterVector(free)
        self._unit = self._layout.step_sizes(0)
        self._earlier, self._damping = 0 * self._unit, 1.0

    def step(
        self,
        points: Floats,
        weights: Floats,
        values: Values,
        observed: Observed,
        group: Ints,
        pending: Floats,
        follow: Callable[[Floats], Floats],
    ) -> tuple[Values, Floats]:
        """The curve's next parameters, and how far the latent at each sequence moves with them.

        `points` and `weights` are a quadrature rule for each row's latent, and `group` gives its
        sequence. `pending` is the latent's own next step. `follow` multiplies a pull on each row by
        the latent's posterior covariance.
        """
        curve, likelihood = self._observation.response, self._observation.likelihood
        layout, response = self._layout, curve(points, values)
        origin, nudges = layout.vector(values), np.diag(_DIFFERENCE * self._unit)
        nudged = [curve(points, {**values, **layout.values(origin + n, np)}) for n in nudges]
        jacobian = (np.array(nudged) - response) / _DIFFERENCE
        score = autograd.elementwise_grad(likelihood.log_density)(response, values, observed)
        information = weights[:, None] * likelihood.information(response, values, observed.exposure)
        pulls = (jacobian * information * autograd.elementwise_grad(curve)(points, values)).sum(1)
        moves = np.array([follow(pull) for pull in pulls])

        gradient = (jacobian * score).sum(axis=2) @ weights - pulls @ pending[group]
        gradient += layout.log_prior(origin)[1] * self._unit
        curvature = np.tensordot(jacobian * information, jacobian, ((1, 2), (1, 2)))
        step = np.linalg.solve(
            curvature - pulls @ moves[:, group].T + np.eye(len(origin)), gradient
        )
        # Where the model fits badly, the true curvature is larger, and full steps would oscillate.
        self._damping = (
            self._damping / 2 if step @ self._earlier < 0 else min(1.5 * self._damping, 1)
        )
        self._earlier = step = self._damping * step * _LONGEST / max(np.abs(step).max(), _LONGEST)
        return layout.values(origin + step * self._unit, np), -step @ moves
