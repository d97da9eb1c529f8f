"""The Kronecker form of the Theorem 1 prior: f = F z, with F a product of small matrices.

The gauge-fixed weights are a linear map of z. The rest of w lies along the gauge freedoms and never
meets the data, so it is left out of the sampler and drawn directly when it is asked for.

The sampler moves in u, where z = sd ** prior_share * (start + step u), and u has exactly the prior
that this implies. So a coefficient that the data pin down is centred, and one that they do not is
non-centred.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import scipy.linalg

from gaugewise.core.arrays import Floats
from gaugewise.core.basis import Basis
from gaugewise.core.kernels import InteractionKernel, ProductKernel
from gaugewise.core.kronecker import Kronecker
from gaugewise.models.coordinates import Geometry, Hints, scaled_normal
from gaugewise.models.description import LatentTerm
from gaugewise.models.linear import Tensor, given, kronecker

_LOG_ROOT_2_PI = 0.5 * np.log(2 * np.pi)


def kernel_coefficients(
    name: str, basis: Basis, arrays: Sequence[Tensor | None], hints: Hints, mean_sd: float
) -> tuple[LatentTerm, Tensor, Tensor | None]:
    """Add one term's coefficients to the current model, with the mean if `mean_sd` is not 0.

    `arrays` are the kernel's, as graphs where they are sampled and None where they are the
    basis's own. Returns the term, z for its expansion, and the mean less its prior's centre.

    The data fix only the sum of the mean and the term's constant, so that sum is what is sampled.
    """
    dim, scaled = f"{name}_index", f"{name}_scaled"
    pm.modelcontext(None).add_coord(dim, np.arange(basis.size))
    options = {"dims": dim, "shape": basis.size}
    varies = any(array is not None for array in arrays)
    sd, unit_roots = pt.ones(basis.size), None
    if varies and arrays[0] is not None:
        sd = sd * _relative_sd(basis, arrays[0])
    if varies and len(arrays) == 2 and arrays[1] is not None:
        diagonal, unit_roots = _factor_roots(basis, arrays[1])
        sd = sd * diagonal

    # When the constant is one coefficient, the mean is integrated into it and drawn given it.
    folded = mean_sd * basis.constant[0] if isinstance(basis.kernel, InteractionKernel) else 0.0
    geometry = Geometry.of(basis, hints, folded)
    shear, mean, centre, own = np.zeros(basis.size), None, pt.zeros(basis.size), sd[0]
    if folded:
        shear[0] = basis.constant[0]
        sd = pt.set_subtensor(sd[0], pt.sqrt(own**2 + given(folded**2)))
    elif mean_sd:
        shear = basis.constant * (1 - geometry.prior_share)
        mean = scaled_normal("mean", 0.0, given(mean_sd), 0.0, min(mean_sd, hints.scale))
        centre = mean * given(shear)

    step, term = given(geometry.step), LatentTerm(name, basis, shear)
    stretch = sd ** given(geometry.prior_share) if varies else 1.0
    if step.ndim == 2:
        start = given(geometry.start)
        u = _rotated_normal(scaled, centre / stretch - start, sd / stretch, step, options)
        total = stretch * (start + pt.dot(step, u))
    elif unit_roots is None:
        unit = stretch * step
        total = unit * pm.Normal(scaled, centre / unit, sd / unit, **options)
    else:
        unit = stretch * step
        total = unit * _kronecker_normal(
            scaled, basis, centre / unit, sd / unit, unit_roots, options
        )
    if varies or step.ndim == 2:
        pm.Deterministic(name, total, dims=dim)
    else:  # Storing a second copy of each draw would double the memory.
        term = LatentTerm(scaled, basis, shear, gain=geometry.step)
    if not folded:
        return term, total - centre, mean
    mean = (
        given(mean_sd) * (given(folded) * total[0] / sd[0] + own * pm.Normal("mean_scaled")) / sd[0]
    )
    return term, pt.inc_subtensor(total[0], -mean * given(shear[0])), mean


def _relative_sd(basis: Basis, variances: Tensor) -> Tensor:
    """The coefficients' prior sd, as a multiple of that under the basis's own kernel."""
    if isinstance(basis.kernel, ProductKernel):
        return pt.sqrt(variances / given(basis.kernel.variance))
    assert isinstance(basis.kernel, InteractionKernel)
    rows, of_word = basis.dual_by_sites
    components = basis.kernel.components(rows)
    components /= (components @ basis.kernel.variances)[:, None]
    sds = pt.sqrt(pt.dot(given(components), variances))
    return sds[given(of_word)]


def _factor_roots(basis: Basis, factors: Tensor) -> tuple[Tensor, Tensor]:
    """Cholesky factors of sampled site matrices in the fixed basis, split into the diagonal of
    their product and unit triangles. Eigenvectors would give NaN gradients where values repeat."""
    whiten, padding = np.zeros_like(basis.duals), np.zeros_like(basis.duals)
    for site, eigenvalues in enumerate(basis.site_eigenvalues):
        size = len(eigenvalues)
        whiten[site, :size] = basis.duals[site, :size] / np.sqrt(eigenvalues[:, None])
        padding[site, size:, size:] = np.eye(whiten.shape[1] - size)
    change = given(whiten)
    roots = pt.linalg.cholesky(change @ factors @ change.mT + padding, on_error="nan")
    diagonals = (roots * np.eye(whiten.shape[1])).sum(axis=2)
    constant = pt.exp((pt.log(diagonals[:, 0]) * (np.array(basis.shape) == 1)).sum())
    varied = [diagonals[site, :size] for site, size in enumerate(basis.shape) if size > 1]
    return reduce(lambda a, b: pt.outer(a, b).ravel(), varied, constant), roots / diagonals[
        :, :, None
    ]


def _kronecker_normal(
    name: str, basis: Basis, centre: Tensor, sd: Tensor, unit_roots: Tensor, options: dict
) -> Tensor:
    """centre + sd * (the Kronecker product of `unit_roots`) times a standard normal."""
    varied = [(site, size) for site, size in enumerate(basis.shape) if size > 1]

    def log_density(value: Tensor, centre: Tensor, sd: Tensor, roots: Tensor) -> Tensor:
        identity = np.eye(basis.vectors.shape[1])
        inverses = pt.linalg.solve_triangular(roots, identity, lower=True, b_ndim=2)
        blocks = [pt.specify_shape(inverses[p, :size, :size], (size, size)) for p, size in varied]
        white = kronecker(blocks, (value - centre) / sd)
        return -(0.5 * white**2 + pt.log(sd) + _LOG_ROOT_2_PI).sum()

    def draw(
        centre: Floats, sd: Floats, roots: Floats, rng: np.random.Generator, size: object
    ) -> Floats:
        product = Kronecker([roots[p, :count, :count] for p, count in varied])
        return centre + sd * product(rng.standard_normal(basis.size))

    return _custom(name, (centre, sd, unit_roots), "(l,w,w)", log_density, draw, options)


def _rotated_normal(name: str, centre: Tensor, sd: Tensor, step: Tensor, options: dict) -> Tensor:
    """The u for which step u is normal with this centre and sd. `step` is upper triangular."""

    def log_density(value: Tensor, centre: Tensor, sd: Tensor, step: Tensor) -> Tensor:
        white = (pt.dot(step, value) - centre) / sd
        return (pt.log(pt.diagonal(step) / sd) - 0.5 * white**2 - _LOG_ROOT_2_PI).sum()

    def draw(
        centre: Floats, sd: Floats, step: Floats, rng: np.random.Generator, size: object
    ) -> Floats:
        return scipy.linalg.solve_triangular(step, rng.normal(centre, sd))

    return _custom(name, (centre, sd, step), "(n,n)", log_density, draw, options)


def _custom(
    name: str, parameters: tuple, last: str, log_density: object, draw: object, options: dict
) -> Tensor:
    return pm.CustomDist(
        name,
        *parameters,
        logp=log_density,
        random=draw,
        support_point=lambda _, size, centre, *others: pt.zeros_like(centre),
        signature=f"(n),(n),{last}->(n)",
        **options,
    )
