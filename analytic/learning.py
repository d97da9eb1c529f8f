"""From a table to a fitted Gaussian process: choose the model, then learn its hyperparameters.

The evidence learns a family's parameters well, but is a poor judge between families and between
treatments of the noise when the data are not really Gaussian. Held-out error judges those.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.analytic.evidence import Objective, maximise
from gaugewise.analytic.posterior import GaussianProcess, Learned
from gaugewise.analytic.routes import FINAL_BLOCK, Route, Trial, cheapest
from gaugewise.analytic.solvers import (
    BlockedSolver,
    DenseSolver,
    GridSolver,
    named_solver,
    pick_solver,
)
from gaugewise.core.arrays import Floats
from gaugewise.core.errors import ConvergenceError, InputError
from gaugewise.core.families import Family, General, Geometric, Sum, as_family
from gaugewise.core.families.base import Values
from gaugewise.core.families.products import flexible_family
from gaugewise.core.hyperparameters import Hyperparameters
from gaugewise.core.kernels import Kernel
from gaugewise.core.measurements import Measurements

MIN_SEQUENCES = 5
MIN_TO_CHOOSE = 100
"""With fewer distinct sequences, held-out error is too noisy to choose a family by."""
_LEAST_FOR_RICHER = 600
_MOST_FOR_SIMPLER = 3000
_TRIAL_STEPS = 50
_FINAL_STEPS = 40
_SMALL_STEPS = 200
_ANY_KERNEL = ("auto", "dense", "grid", "blocked")
_COMMON = {"noise_var", "y_var_scale", "mean"}

type Fix = Mapping[str, ArrayLike]


def fit(
    data: Measurements,
    kernel: str | Family | Kernel = "auto",
    fix: Fix | None = None,
    *,
    solver: str = "auto",
    seed: int = 0,
    sums: bool = True,
) -> GaussianProcess:
    """The closed-form posterior, with every hyperparameter that is not in `fix` learned.

    `kernel` is a name such as `jenga`, a family, or a kernel to use as it is. With `auto`, the
    family is chosen by held-out error; so is whether to use reported variances, unless
    `y_var_scale` is fixed. `seed` picks the held-out rows. Without `sums`, `auto` keeps to
    single product kernels, which are quicker to sample.
    """
    fix = dict(fix or {})
    automatic = isinstance(kernel, str) and kernel.lower() == "auto"
    family = flexible_family(data.library) if automatic else as_family(kernel)
    hyper = Hyperparameters(family, data, fix)
    values: Values = hyper.typical()
    first_guess = hyper.prior(values)
    first_guess.noise(data)
    if solver == "auto":
        pick_solver(
            first_guess.kernel, data.distinct
        )  # Refuses what is too large, before learning.
    elif named_solver(solver) is BlockedSolver:
        BlockedSolver.check_size(len(data.distinct))
    options = {"kernel": kernel, "fix": fix, "solver": solver, "seed": seed, "sums": sums}
    if not hyper.free:
        learned = Learned(family.name, values, options=options)
        return GaussianProcess(data, first_guess, solver, learned)
    require_learnable(data)

    selection = _Selection(data, first_guess.kernel, seed)
    choose_family = automatic and set(fix) <= _COMMON and len(data.distinct) >= MIN_TO_CHOOSE
    hyper, values = selection.choose(hyper, choose_family, sums and solver in _ANY_KERNEL)
    notes = selection.notes
    route = Route.whole(data, hyper.prior(values).kernel, solver)
    steps = _SMALL_STEPS if len(data.distinct) < 1000 else _FINAL_STEPS
    if route.parts[0].solver is GridSolver and "noise_var" in hyper.free:
        # An exact trial can end at a noise too small for an iterative solver to start from.
        least = 1e-9 * len(data) * hyper.prior(values).kernel.gram(data.codes[:1]).item()
        values = {**values, "noise_var": np.maximum(values["noise_var"], least)}
    optimum = maximise(Objective(hyper, route.parts), values, steps, _tolerance(len(data)))
    if hyper.free:
        ending = "" if optimum.settled else f"; the last five gained {optimum.recent_gain:.2g}"
        notes.append(f"Learned from {route.description} in {optimum.steps} steps{ending}.")
    values = optimum.values
    # Hyperparameters that were fitted to few rows make those rows look easier than new ones.
    may_scale = choose_family and "noise_var" not in fix and not np.any(fix.get("y_var_scale", 0))
    if may_scale and (factor := selection.overconfidence()) > 1.05:
        scaled = ("variance", "noise_var", "y_var_scale")
        values = {n: v * factor if n.endswith(scaled) else v for n, v in values.items()}
        notes.append(f"Multiplied all variances by {factor:.2f} to match held-out errors.")
    learned = Learned(hyper.family.name, values, tuple(hyper.free), tuple(notes), options)
    return GaussianProcess(data, hyper.prior(values), solver, learned)


@dataclass(frozen=True, eq=False)
class _Candidate:
    hyper: Hyperparameters
    values: Values
    errors: Floats


class _Selection:
    """Tries a default and then its challengers, each starting from the default's values."""

    def __init__(self, data: Measurements, kernel: Kernel, seed: int) -> None:
        self._data, self._kernel, self._seed = data, kernel, seed
        self._tried: list[_Candidate] = []
        self.notes: list[str] = []

    def choose(
        self, hyper: Hyperparameters, choose_family: bool, try_sums: bool
    ) -> tuple[Hyperparameters, Values]:
        choose_noise = "y_var_scale" in hyper.free and len(self._data.distinct) >= 10
        is_large = len(self._data.distinct) > 1000  # Then a trial is also a cheap warm start.
        if not (choose_family or choose_noise or is_large):
            return hyper, hyper.typical()
        self._trial = Trial.of(self._data, self._kernel, self._seed)
        if choose_noise:
            constant = Hyperparameters(hyper.family, self._data, {**hyper.fix, "y_var_scale": 0})
            best = self._try(constant, constant.typical())
            start = {**hyper.typical(), **best.values}
            if "noise_var" in hyper.free:
                start["noise_var"] = start["noise_var"] / 2
            start["y_var_scale"] = self._matching_scale(hyper, float(start["noise_var"]))
            best = self._choose_noise(best, self._try(hyper, start, best.errors))
        else:
            best = self._try(hyper, hyper.typical())
        if choose_family and self._data.space.width > 1:
            base, fix, self._tried = best, best.hyper.fix, [best]
            n = len(self._data.distinct)
            if n < _MOST_FOR_SIMPLER:
                simple = Hyperparameters(Geometric(), self._data, fix)
                best = self._challenge(best, simple, {**simple.typical(), **base.values})
            if n >= _LEAST_FOR_RICHER:
                general = Hyperparameters(General(), self._data, fix)
                best = self._challenge(best, general, {**general.typical(), **base.values})
                pair = Hyperparameters(Sum((hyper.family, hyper.family)), self._data, fix)
                if try_sums and self._can_solve(pair):
                    best = self._challenge(best, pair, _split(base, pair))
            scores = ", ".join(f"{c.hyper.family.name} {c.errors.mean():.4g}" for c in self._tried)
            self.notes.append(
                f"Kernel chosen by mean squared error on {len(best.errors):,} held-out rows, "
                f"leaving the first only for a clearly better one: {scores}."
            )
        self._best = best
        return best.hyper, best.values

    def overconfidence(self) -> float:
        return self._trial.overconfidence(self._best.hyper.prior(self._best.values))

    def _choose_noise(self, constant: _Candidate, reported: _Candidate) -> _Candidate:
        """Reported variances say which rows are uncertain, so they stay unless they hurt."""
        if not np.isfinite(reported.errors).all():
            return constant
        without, using = (
            self._trial.squared_errors(c.hyper.prior(c.values), leave_one_out=True)
            for c in (constant, reported)
        )
        self.notes.append(
            f"Noise chosen by mean squared error on {len(using):,} held-out rows: "
            f"{using.mean():.4g} with the reported variances, {without.mean():.4g} without."
        )
        harmless = _advantage(using, without) > -1 and using.mean() < 1.03 * without.mean()
        return reported if harmless else constant

    def _matching_scale(self, hyper: Hyperparameters, noise_var: float) -> float:
        """A y_var_scale at which the reported variances add about `noise_var`."""
        assert self._data.y_var is not None
        typical = float(hyper.free["y_var_scale"].typical)
        return min(typical, noise_var / max(float(self._data.y_var.mean()), 1e-300))

    def _can_solve(self, hyper: Hyperparameters) -> bool:
        """Whether the solver that the trial uses also serves this family."""
        kernel = hyper.prior(hyper.typical()).kernel
        solver = self._trial.parts[0].solver
        return solver is DenseSolver or cheapest(self._data, kernel, FINAL_BLOCK)[0] is solver

    def _try(
        self, hyper: Hyperparameters, start: Values, to_beat: Floats | None = None
    ) -> _Candidate:
        objective = Objective(hyper, self._trial.parts)
        history = [] if to_beat is None else [float(to_beat.sum())]

        def is_losing(values: Values) -> bool:
            if to_beat is None:
                return False
            errors = self._trial.squared_errors(hyper.prior(values))
            history.append(float(errors.sum()))
            behind = _advantage(errors, to_beat) < -1 or len(history) > 2
            return behind and history[-1] >= max(history[-2], history[0])

        tolerance = 2 * _tolerance(objective.n_rows)
        try:
            values = maximise(objective, start, _TRIAL_STEPS, tolerance, is_losing).values
            candidate = _Candidate(hyper, values, self._trial.squared_errors(hyper.prior(values)))
        except ConvergenceError:
            if to_beat is None:
                raise
            candidate = _Candidate(hyper, start, to_beat + np.inf)  # It cannot be solved.
        self._tried.append(candidate)
        return candidate

    def _challenge(self, best: _Candidate, hyper: Hyperparameters, start: Values) -> _Candidate:
        candidate = self._try(hyper, start, best.errors)
        return candidate if _advantage(candidate.errors, best.errors) > 1 else best


def _advantage(errors: Floats, others: Floats) -> float:
    """How much lower `errors` are than `others`, in standard errors of the paired difference."""
    gains = others - errors
    if len(gains) < 2 or not np.isfinite(gains).all() or not gains.std():
        return 0.0
    return float(gains.mean() / gains.std(ddof=1) * np.sqrt(len(gains)))


def is_clearly_worse(errors: Floats, others: Floats) -> bool:
    """Whether held-out errors exceed others by a standard error, and by enough to matter."""
    return _advantage(errors, others) < -1 and bool(errors.mean() > 1.03 * others.mean())


def _split(base: _Candidate, pair: Hyperparameters) -> Values:
    """One kernel as the start of two: a rougher and a smoother copy, of half the variance each."""
    start = {**pair.typical(), **{n: v for n, v in base.values.items() if n in _COMMON}}
    for name, parameter in pair.free.items():
        prefix, _, own = name.rpartition(".")
        if own == "variance":
            start[name] = base.values[own] / 2
        elif prefix:
            shift = (parameter.link == "logit") * (-0.5 if prefix.endswith("1") else 0.5)
            start[name] = parameter.constrain(parameter.unconstrain(base.values[own]) + shift, np)
    return start


def _tolerance(n_rows: int) -> float:
    """A gain in log evidence too small to change predictions."""
    return 0.3 + 1e-4 * n_rows


def require_learnable(data: Measurements) -> None:
    if len(data.distinct) < 2 or len(data) < MIN_SEQUENCES:
        raise InputError(
            f"The table is too small to learn hyperparameters from: it has {len(data)} usable "
            f"rows of {len(data.distinct)} sequences, and needs {MIN_SEQUENCES} rows of at least "
            "2. Add rows, or fix every hyperparameter."
        )
    if not np.ptp(data.y):
        raise InputError(
            f"y is constant: every row has {data.y[0]:g}, so there is nothing to learn from. "
            "Check that the right column was read."
        )
