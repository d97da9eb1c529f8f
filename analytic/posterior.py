"""The closed-form posterior of any factorised rows (Theorem 7 and Corollary 2)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from gaugewise.analytic.conditioning import Conditioned
from gaugewise.analytic.solvers import (
    GridSolver,
    Solver,
    WeightSpaceSolver,
    named_solver,
    pick_solver,
    structured_costs,
)
from gaugewise.core.arrays import Codes, Floats, Mask
from gaugewise.core.measurements import Measurements
from gaugewise.core.posterior import Posterior, Summary, require_draws
from gaugewise.core.prior import Prior
from gaugewise.core.rows import Rows
from gaugewise.core.scaling import ScaledRows

DEFAULT_DRAWS = 1000
_MANY_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Learned:
    """Where a prior came from."""

    family: str = "given"
    values: Mapping[str, Floats] = field(default_factory=dict)
    """The hyperparameters, by name."""
    free: tuple[str, ...] = ()
    """Those that were learned, not fixed."""
    notes: tuple[str, ...] = ()
    """How they were chosen, in sentences."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of `fit` that would learn them again."""


@dataclass(frozen=True, eq=False, repr=False)
class GaussianProcess(Posterior):
    """The exact posterior given a prior. The linear system is solved when first needed."""

    data: Measurements
    prior: Prior
    solver: str = "auto"
    learned: Learned = field(default_factory=Learned)

    def __post_init__(self) -> None:
        self.prior.noise(self.data)
        _ = self.solver_type

    @cached_property
    def solver_type(self) -> type[Solver]:
        if self.solver == "auto":
            return pick_solver(self.prior.kernel, self.data.distinct)
        return named_solver(self.solver)

    @cached_property
    def conditioned(self) -> Conditioned:
        return Conditioned(self.data, self.prior, self.solver_type)

    @property
    def log_evidence(self) -> float | None:
        """log p(y), from the solvers that have it exactly."""
        return self.conditioned.log_evidence

    @property
    def conditioning(self) -> str:
        origin = "fitted" if self.learned.free else "fixed"
        return f"Intervals are 95% equal-tailed, and conditional on the {origin} hyperparameters."

    def _summarise(self, rows: ScaledRows) -> Summary:
        if not len(rows):
            return Summary.normal(np.zeros(0), np.zeros(0))
        mean, with_mean = self.conditioned.mean(rows)
        variance, error = found = np.zeros((2, len(rows)))
        if (allowed := rows.share > 0).any():  # The prior rules the others out.
            some = rows.rows if allowed.all() else rows.rows[allowed]
            found[:, allowed] = self.conditioned.solver.variance(some)
            found *= rows.share**2
        sd = np.sqrt(np.maximum(variance, 0) + self.conditioned.mean_var * with_mean**2)
        if not error.any():
            return Summary.normal(mean, sd)
        return Summary.normal(mean, sd, sd_error=error / (2 * np.where(sd > 0, sd, 1)))

    def _covariance(self, rows: ScaledRows) -> tuple[Floats, Floats]:
        mean, with_mean = self.conditioned.mean(rows)
        covariance = self.conditioned.solver.covariance(rows.rows)
        covariance *= rows.share[:, None]
        covariance *= rows.share
        covariance += np.outer(self.conditioned.mean_var * with_mean, with_mean)
        return mean, covariance

    def _means(self, rows: ScaledRows) -> Floats:
        return self.conditioned.mean(rows)[0]

    def chance_above(self, codes: Codes, reference: Codes | float) -> Floats:
        rows = ScaledRows.of(Rows.sequences(self.space, codes), self.prior)
        own = self._summarise(rows)
        if isinstance(reference, np.ndarray):
            one = ScaledRows.of(Rows.sequences(self.space, reference[None]), self.prior)
            other, covariance = self._summarise(one), self.conditioned.covariance_with(rows, one)
            gap = own.mean - other.mean
            variance = np.maximum(
                own.sd**2 + other.sd**2 - 2 * covariance, (own.sd - other.sd) ** 2
            )
            gap[(codes == reference).all(axis=1)] = -np.inf
        else:
            gap, variance = own.mean - reference, own.sd**2
        return ndtr(gap / np.sqrt(np.maximum(variance, 1e-300)))

    def draws_many_rows(self, letters: Mask) -> bool:
        return super().draws_many_rows(letters) and self._pathwise_type is not None

    @cached_property
    def _pathwise_type(self) -> type[Solver] | None:
        """A solver that draws whole functions, whatever solver gives the moments."""
        usable = structured_costs(self.prior.kernel, self.data.distinct)
        return next(
            (solver for solver in (WeightSpaceSolver, GridSolver) if solver in usable), None
        )

    def _draws(self, rows: ScaledRows, count: int | None, rng: np.random.Generator) -> Floats:
        require_draws(len(rows), count := count or DEFAULT_DRAWS)
        solver = self.conditioned.solver
        if len(rows) > _MANY_ROWS and self._pathwise_type not in (None, type(solver)):
            assert self._pathwise_type is not None
            solver = self._pathwise_type(solver.kernel, solver.codes, solver.noise)
        draws = solver.centred_draws(rows.rows, count, rng)
        mean, with_mean = self.conditioned.mean(rows)
        draws *= rows.share[:, None]
        draws += np.outer(with_mean, rng.normal(0, np.sqrt(self.conditioned.mean_var), count))
        draws += mean[:, None]
        return draws

    def __repr__(self) -> str:
        prior, solver = self.prior, self.solver_type
        noise = f"{prior.noise_var:.3g}"
        if self.data.y_var is not None:
            used = f"{prior.y_var_scale:.3g} * y_var + {noise}"
            noise = used if prior.y_var_scale else f"{noise} (reported variances not used)"
        numbers = [
            f"{name} {float(value):.3g}"
            for name, value in self.learned.values.items()
            if np.ndim(value) == 0 and name not in ("noise_var", "y_var_scale")
        ]
        return "\n".join(
            [
                f"Gaussian process on {self.data!r}",
                f"Kernel: {', '.join([self.learned.family, *numbers])}",
                f"Noise variance: {noise}",
                *self.learned.notes,
                f"Solver: {solver.name} ({solver.accuracy})",
            ]
        )
