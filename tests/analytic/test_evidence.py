"""The evidence's gradient against finite differences."""

import brute
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gaugewise.analytic.conditioning import Conditioned
from gaugewise.analytic.evidence import Objective, Part
from gaugewise.analytic.solvers import SOLVERS, DenseSolver, GridSolver
from gaugewise.core.families import FAMILIES, as_family
from gaugewise.core.hyperparameters import Hyperparameters
from gaugewise.core.measurements import Measurements
from gaugewise.core.space import Space

NAMES = [*FAMILIES, "order-3", "gnk-1", "additive+jenga", "geometric+geometric"]
CASES = [
    *((name, "dense") for name in NAMES),
    *((name, "near-reference") for name in ("geometric", "jenga", "general", "wild-type-diagonal")),
    *((name, "weight-space") for name in ("pairwise", "order-diagonal", "neighbour+additive")),
]


def objective_for(name, solver, fix=None):
    space = Space(["ABC", "01", "WXYZ", "PQ", "ABC"])
    if name == "walsh-hadamard-diagonal":
        space = Space.of("binary", 6)
    rng = np.random.default_rng(0)
    everything = np.array(brute.sequences(space))
    near = ((everything != 0).sum(axis=1) <= 2) & (everything[:, 3] == 0)
    data, _ = brute.measurements(space, rng, 90, np.flatnonzero(near))
    data = Measurements.from_codes(
        space, data.codes, data.y, data.y_var, wild_type=space.decode(everything[0])[0]
    )
    hyper = Hyperparameters(as_family(name), data, fix or {})
    objective = Objective(hyper, [Part(data, SOLVERS[solver])])
    return (
        objective,
        objective.layout.centre + 0.2 * rng.normal(size=objective.layout.centre.shape),
        rng,
    )


@pytest.mark.parametrize(("name", "solver"), CASES)
@pytest.mark.parametrize("fix", [{}, {"mean": 0.5}])
def test_gradient_equals_finite_differences(name, solver, fix):
    objective, point, rng = objective_for(name, solver, fix)
    _, gradient = objective(point)
    for direction in rng.normal(size=(4, len(point))):
        step = 1e-5 * direction
        slope = (objective(point + step)[0] - objective(point - step)[0]) / 2e-5
        assert gradient @ direction == pytest.approx(slope, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("name", ["general", "variance-components", "gnk-1", "additive+jenga"])
def test_the_grid_solvers_gradient_estimate_is_unbiased(name, monkeypatch):
    objective, point, _ = objective_for(name, "dense")
    data = objective.parts[0].data
    prior = objective.hyperparameters.prior(objective.values(point))

    def flat(solver):
        found = Conditioned(data, prior, solver).gradient()
        return np.concatenate([[found.noise_var, found.y_var_scale], *map(np.ravel, found.kernel)])

    probe, estimates = GridSolver._probe, []
    for run in range(150):
        monkeypatch.setattr(GridSolver, "_probe", lambda s, i, run=run: probe(s, 10 * run + i))
        estimates.append(flat(GridSolver))
    error = np.std(estimates, axis=0) / np.sqrt(len(estimates)) + 1e-9
    exact = flat(DenseSolver)
    assert_allclose((np.mean(estimates, axis=0) - exact) / error, 0, atol=4.5)
    assert np.abs((np.mean(estimates, axis=0) - 1.2 * exact) / error).max() > 4.5
