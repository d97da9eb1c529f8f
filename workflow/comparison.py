"""Comparing sampled models of the same measurements by leave-one-out cross-validation."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gaugewise.core.errors import InputError
from gaugewise.core.limits import memory_budget
from gaugewise.sampled import SampledFit


def compare(fits: Mapping[str, SampledFit]) -> pd.DataFrame:
    """ArviZ's comparison by PSIS-LOO, best first.

    `unreliable_rows` counts the rows whose estimate ArviZ doubts. They are common when a flexible
    prior can fit each row alone; held-out rows and `log_predictive_density` are then the judge.
    """
    import arviz as az

    if len(fits) < 2 or not all(isinstance(fit, SampledFit) for fit in fits.values()):
        raise InputError("A comparison takes two or more sampled fits.")
    outcomes = [fit.observation.likelihood.read(fit.data).outcome for fit in fits.values()]
    kinds = {(fit.observation.likelihood.eta_is_y, _limits(fit)) for fit in fits.values()}
    if len(kinds) > 1 or not all(np.array_equal(outcomes[0], other) for other in outcomes):
        raise InputError(
            "These models describe different outcomes (other rows, counts against scores, or "
            "other censoring limits), so their densities cannot be compared."
        )
    results = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")
        for name, fit in fits.items():
            affordable = memory_budget() // (100 * outcomes[0].size * fit.shape[0])
            tree = fit.pointwise(max(50, min(fit.shape[1], affordable)))
            results[name] = az.loo(tree, pointwise=True, reff=1.0)
        table = az.compare(results)
    doubted = {n: int((r.pareto_k.values > r.good_k).sum()) for n, r in results.items()}
    table["unreliable_rows"] = pd.Series(doubted)
    table["converged"] = pd.Series({name: not fit.problems for name, fit in fits.items()})
    return table.rename_axis("model")


def _limits(fit: SampledFit) -> tuple[float, float]:
    likelihood = fit.observation.likelihood
    return getattr(likelihood, "floor", -math.inf), getattr(likelihood, "ceiling", math.inf)
