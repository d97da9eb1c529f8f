import numpy as np
import pytest
import xarray as xr

import gaugewise as gw
from gaugewise.core.expansion import Expansion
from gaugewise.core.observation import Observation
from gaugewise.models.description import Description, LatentTerm

FIX = {"beta": 0.5, "variance": 1.0, "noise_var": 0.04}


@pytest.fixture(scope="session")
def fit():
    """DNA of length 3: G at site 1 adds 2, T at site 3 takes 1, and 2=C with 3=A adds 3."""
    space, rng = gw.Space.of("dna", 3), np.random.default_rng(0)
    codes = space.all_codes()
    y = (
        2.0 * (codes[:, 0] == 2)
        - (codes[:, 2] == 3)
        + 3 * ((codes[:, 1] == 1) & (codes[:, 2] == 0))
    )
    data = gw.Measurements.from_codes(space, codes, y + rng.normal(0, 0.2, len(y)))
    return gw.fit(data, "geometric", FIX)


@pytest.fixture(scope="session")
def as_chains():
    """Exact draws laid out as chains, which spares these tests a compilation."""

    def make(fit, stuck=None):
        gauge, rng = gw.Gauge.zero_sum(), np.random.default_rng(1)
        features = fit.features(gauge, None)[1]
        w = fit.weight_draws(gauge, None, draws=1000).to_numpy().reshape(2, 500, -1).copy()
        if stuck:
            site = [features.labels.index(stuck[:-1] + letter) for letter in "ACGT"]
            w[0, :, features.labels.index(stuck)] += 0.15
            w[0, :, site] -= 0.15 / 4  # Which keeps the chain in the gauge.
        noise = {"noise_var": np.array(fit.prior.noise_var), "y_var_scale": np.array(0.0)}
        term = LatentTerm(
            "w", Expansion.one_hot(fit.space, features.words), np.zeros(len(features))
        )
        description = Description(fit.data, fit.prior, gauge, (term,), Observation(), fixed=noise)
        dims, coords = ("chain", "draw"), {"chain": range(2), "draw": range(500)}
        w[..., 0] -= fit.prior.mean
        stats = {"energy": rng.normal(size=(2, 500)), "diverging": np.zeros((2, 500), bool)}
        groups = {
            "posterior": xr.Dataset({"w": ((*dims, "word"), w)}, coords),
            "sample_stats": xr.Dataset({n: (dims, v) for n, v in stats.items()}, coords),
        }
        return gw.SampledFit(description, xr.DataTree.from_dict(groups))

    return make
