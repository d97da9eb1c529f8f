"""Preconditioned conjugate gradients that stop on a bound for the error in the answer."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import ConvergenceError

type Operator = Callable[[Floats], Floats]


def conjugate_gradients(
    apply: Operator,
    precondition: Operator,
    right: Floats,
    error: Operator,
    *,
    max_steps: int,
    start: Floats | None = None,
    recheck: bool = True,
) -> Floats:
    """Solve apply(x) = right, for a vector or for each column, until error(residual) <= 1.

    The residual that the iteration carries drifts from the true one, so with `recheck` the true
    one must pass as well.
    """
    x = np.zeros_like(right) if start is None else start.copy()
    residual = right.copy() if start is None else right - apply(x)
    steps, worst = 0, float(np.max(error(residual)))
    while not worst <= 1:
        before = worst
        direction, previous = np.zeros_like(right), np.array(np.inf)
        while not worst <= (0.9 if recheck else 1):
            if (steps := steps + 1) > max_steps or not np.isfinite(worst):
                raise _not_converged(f"after {max_steps:,} steps", worst)
            preconditioned = precondition(residual)
            current = inner(residual, preconditioned)
            direction *= _ratio(current, previous)
            direction += preconditioned
            image = apply(direction)
            length = _ratio(current, inner(direction, image))
            x += length * direction
            image *= length
            residual -= image
            previous, worst = current, float(np.max(error(residual)))
        if recheck:
            residual = right - apply(x)
            if (worst := float(np.max(error(residual)))) > max(1, before / 2):
                raise _not_converged("at the limit of double precision", worst)
    return x


def inner(a: Floats, b: Floats) -> Floats:
    """The inner product of two vectors, or of each pair of columns."""
    return a @ b if a.ndim == 1 else np.einsum("ij,ij->j", a, b)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf).astype(top.dtype)


def _not_converged(when: str, worst: float) -> ConvergenceError:
    return ConvergenceError(
        f"The iterative solver did not converge: {when}, its error bound was still {worst:.3g} "
        "times the tolerance. The noise variance is too small beside the kernel's, or too uneven. "
        "Raise noise_var, or use the dense solver."
    )
