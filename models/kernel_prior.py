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
from gaugewise.models.coordinates import Geometry
from gaugewise.models.description import LatentTerm
from gaugewise.models.linear import Tensor, given, kronecker

_LOG_ROOT_2_PI = 0.5 * np.log(2 * np.pi)


def kernel_coefficients(
    name: str,
    basis: Basis,
    arrays: Sequence[Tensor | None],
    geometry: Geometry,
    mean: Tensor | None,
) -> tuple[LatentTerm, Tensor]:
    """Add one term's coefficients to the current model. Return the term, and z for its expansion.

    `arrays` are the kernel's, as graphs where they are sampled and None where they are the
    basis's own. The data fix only the sum of the mean and the term's constant, so the variable
    is that sum, centred on `mean`.
    """
    dim, scaled = f"{name}_index", f"{name}_scaled"
    pm.modelcontext(None).add_coord(dim, np.arange(basis.size))
    options = {"dims": dim, "shape": basis.size}
    shear = np.zeros(basis.size) if mean is None else basis.constant * (1 - geometry.prior_share)
    centre = pt.zeros(basis.size) if mean is None else mean * given(f"{name}_shear", shear)
    step = given(f"{name}_step", geometry.step)
    varies = any(array is not None for array in arrays)
    if not varies and step.ndim == 1:
        u = pm.Normal(scaled, centre / step, 1 / step, **options)
        return LatentTerm(scaled, basis, shear, gain=geometry.step), step * u - centre

    sd, unit_roots = pt.ones(basis.size), None
    if varies and arrays[0] is not None:
        sd = sd * _relative_sd(name, basis, arrays[0])
    if varies and len(arrays) == 2 and arrays[1] is not None:
        diagonal, unit_roots = _factor_roots(name, basis, arrays[1])
        sd = sd * diagonal
    stretch = sd ** given(f"{name}_power", geometry.prior_share) if varies else sd
    if step.ndim == 2:
        start = given(f"{name}_start", geometry.start)
        u = _rotated_normal(scaled, centre / stretch - start, sd / stretch, step, options)
        z = stretch * (start + pt.dot(step, u))
    else:
        unit = stretch * step
        if unit_roots is None:
            u = pm.Normal(scaled, centre / unit, sd / unit, **options)
        else:
            u = _kronecker_normal(scaled, basis, centre / unit, sd / unit, unit_roots, options)
        z = unit * u
    return LatentTerm(name, basis, shear), pm.Deterministic(name, z, dims=dim) - centre


def _relative_sd(name: str, basis: Basis, variances: Tensor) -> Tensor:
    """The coefficients' prior sd, as a multiple of that under the basis's own kernel."""
    if isinstance(basis.kernel, ProductKernel):
        return pt.sqrt(variances / given(f"{name}_variance", basis.kernel.variance))
    assert isinstance(basis.kernel, InteractionKernel)
    rows, of_word = basis.dual_by_sites
    components = basis.kernel.components(rows)
    components /= (components @ basis.kernel.variances)[:, None]
    sds = pt.sqrt(pt.dot(given(f"{name}_components", components), variances))
    return sds[given(f"{name}_sets", of_word)]


def _factor_roots(name: str, basis: Basis, factors: Tensor) -> tuple[Tensor, Tensor]:
    """Cholesky factors of sampled site matrices in the fixed basis, split into the diagonal of
    their product and unit triangles. Eigenvectors would give NaN gradients where values repeat."""
    whiten, padding = np.zeros_like(basis.duals), np.zeros_like(basis.duals)
    for site, eigenvalues in enumerate(basis.site_eigenvalues):
        size = len(eigenvalues)
        whiten[site, :size] = basis.duals[site, :size] / np.sqrt(eigenvalues[:, None])
        padding[site, size:, size:] = np.eye(whiten.shape[1] - size)
    change = given(f"{name}_whiten", whiten)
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
