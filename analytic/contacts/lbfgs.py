"""Preconditioned L-BFGS in single precision, for convex problems with up to 10^9 unknowns.

SciPy's keeps some 25 double-precision copies of the unknowns: 10 GB for a protein of length 500.
"""

from collections import deque
from collections.abc import Callable

import numba
import numpy as np

from gaugewise.analytic.contacts.onehot import Singles
from gaugewise.core.errors import ConvergenceError

HISTORY = 4
N_VECTORS = 2 * HISTORY + 5
"""Arrays the size of the unknowns that a run holds, the caller's two included."""


def minimise(
    objective: Callable[[Singles, Singles], float],
    x: Singles,
    inverse_curvature: Singles,
    tolerance: float,
    max_evaluations: int,
) -> int:
    """Move `x` to the minimum, and return the number of evaluations.

    `objective(x, gradient)` fills the gradient and returns the value. The run ends when the
    gradient, in the norm of the preconditioner, is `tolerance` times what it was at the start.
    """
    gradient, previous, step = (np.zeros_like(x) for _ in range(3))
    history: deque[tuple[Singles, Singles, float]] = deque()
    value = objective(x, gradient)
    # The floor stops a start that is already optimal from chasing rounding errors.
    goal = max(tolerance**2 * _weighted_square(gradient, inverse_curvature), 1e-10 * abs(value))
    evaluations, scale = 1, 0.1
    while _weighted_square(gradient, inverse_curvature) > max(goal, 1e-12):
        slope = _descent_direction(gradient, history, inverse_curvature, scale, step)
        gradient, previous = previous, gradient
        _add(x, 1.0, step, step)
        while True:
            if evaluations >= max_evaluations:
                raise ConvergenceError(
                    f"The Potts fit did not converge in {max_evaluations} evaluations. "
                    "Raise the penalty on the couplings, or the tolerance."
                )
            trial = objective(x, gradient)
            evaluations += 1
            # The last term allows for rounding in the value, which hides the smallest gains.
            if trial <= value + 1e-4 * slope + 1e-7 * abs(value):
                break
            _add(x, -0.7, step, step)
            step *= np.float32(0.3)
            slope *= 0.3
        value = trial
        change = np.subtract(gradient, previous, out=previous)
        curvature = _add(change, 0.0, step, step)
        if curvature > 0:
            scale = curvature / _weighted_square(change, inverse_curvature)
            history.append((step, change, curvature))
            if len(history) > HISTORY:
                step, previous, _ = history.popleft()
            else:
                step, previous = np.zeros_like(x), np.zeros_like(x)
    return evaluations


def _descent_direction(
    gradient: Singles,
    history: deque[tuple[Singles, Singles, float]],
    inverse_curvature: Singles,
    scale: float,
    out: Singles,
) -> float:
    """The two-loop recursion, each update fused with the next inner product. Returns the slope."""
    steps, changes = [s for s, _, _ in history], [y for _, y, _ in history]
    product = _rescale(out, -1.0, gradient, None, steps[-1] if steps else gradient)
    shares = [0.0] * len(history)
    for k in reversed(range(len(history))):
        shares[k] = product / history[k][2]
        product = _add(out, -shares[k], changes[k], steps[max(k - 1, 0)])
    partners = [*changes, gradient]
    product = _rescale(out, scale, out, inverse_curvature, partners[0])
    for k, (step, _, curvature) in enumerate(history):
        product = _add(out, shares[k] - product / curvature, step, partners[k + 1])
    return product


@numba.njit(nogil=True, cache=True, fastmath=True)
def _add(x: Singles, factor: float, y: Singles, partner: Singles) -> float:
    """x += factor * y; returns x . partner."""
    total, single = 0.0, np.float32(factor)
    for k in range(len(x)):
        x[k] += single * y[k]
        total += x[k] * partner[k]
    return total


@numba.njit(nogil=True, cache=True, fastmath=True)
def _rescale(
    out: Singles, factor: float, x: Singles, by: Singles | None, partner: Singles
) -> float:
    """out = factor * x * by, with `x` taken to be `out` if `by` is given; returns out . partner."""
    total, single = 0.0, np.float32(factor)
    for k in range(len(x)):
        out[k] = single * x[k] if by is None else single * out[k] * by[k]
        total += out[k] * partner[k]
    return total


@numba.njit(nogil=True, cache=True, fastmath=True)
def _weighted_square(x: Singles, weights: Singles) -> float:
    total = 0.0
    for k in range(len(x)):
        total += x[k] * x[k] * weights[k]
    return total
