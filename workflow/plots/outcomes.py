"""Any fit's measurements, real or simulated, as one number a row."""

from __future__ import annotations

import numpy as np

from gaugewise.analytic.laplace import LaplaceFit
from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.families.base import Values
from gaugewise.core.likelihoods import Observed
from gaugewise.core.observation import Observation
from gaugewise.core.posterior import Posterior
from gaugewise.sampled import SampledFit

_SCORES = {
    "bernoulli": "Outcome (-2 for no, 2 for yes)",
    "binomial": "Log odds",
    "beta-binomial": "Log odds",
    "negative-binomial": "Log enrichment",
    "sort-seq": "Bin score",
}


class Outcomes:
    """Some rows of a fit's table. Counts become the likelihood's own score, such as log odds."""

    def __init__(self, fit: Posterior, rows: Ints) -> None:
        self.values: Values
        if isinstance(fit, SampledFit):
            self.observation = fit.observation
            sampled = {name: fit.values[name].mean(axis=(0, 1)) for name in fit.description.sampled}
            self.values = {**fit.values, **sampled}
        elif isinstance(fit, LaplaceFit):
            self.observation, self.values = fit.observation, fit.values
        else:
            self.observation = Observation()
            self.values = {
                name: np.array(getattr(fit.prior, name)) for name in ("noise_var", "y_var_scale")
            }
        self.likelihood = self.observation.likelihood
        whole = self.likelihood.read(fit.data)
        self.observed = Observed(whole.outcome[rows], whole.exposure[rows])
        self.label = _SCORES.get(self.likelihood.name, "y")

    def scores(self, latent: Floats, values: Values | None = None) -> tuple[Floats, Floats]:
        """The real scores, and simulated ones for (draws, rows) of the latent."""
        values, exposure = self.values if values is None else values, self.observed.exposure
        response = self.observation.response(latent, values)
        drawn = self.likelihood.draw(response, values, exposure, np.random.default_rng(0))
        # One call, since the score of sorted reads depends on the totals of the table it is in.
        outcomes = np.concatenate([self.observed.outcome, *drawn])
        scores = self.likelihood.guess(Observed(outcomes, np.tile(exposure, len(drawn) + 1)))
        return scores[: len(exposure)], scores[len(exposure) :].reshape(latent.shape)
