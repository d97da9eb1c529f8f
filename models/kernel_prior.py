"""The Kronecker form of the Theorem 1 prior: f = F z, with F a product of small matrices.

The gauge-fixed weights are a linear map of z. The rest of w lies along the gauge freedoms and never
meets the data, so it is left out of the sampler and drawn directly when it is asked for.

The sampler moves in u, which has exactly the prior that z's implies. The map from u to z follows
the posterior's rough centre and width as the hyperparameters change, so that u barely depends on
them. A coefficient that the data pin down is then centred, and one that they do not is not.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator

from gaugewise.core.arrays import Floats, Ints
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
    dim = f"{name}_index"
    pm.modelcontext(None).add_coord(dim, np.arange(basis.size))
    variable: dict[str, Any] = {"name": f"{name}_scaled", "dims": dim, "shape": basis.size}
    variances, factors = (*arrays, None, None)[:2]

    # When the constant is one coefficient, the mean is integrated into it and drawn given it.
    folded = mean_sd * basis.constant[0] if isinstance(basis.kernel, InteractionKernel) else 0.0
    prior_sd = np.r_[np.hypot(1, folded), np.ones(basis.size - 1)]
    geometry = Geometry.of(basis, hints, prior_sd)
    own = pt.ones(basis.size) if variances is None else _relative_sd(basis, variances)
    sd = pt.set_subtensor(own[0], pt.sqrt(own[0] ** 2 + given(folded**2))) if folded else own
    shear, mean = np.zeros(basis.size), None
    if folded:
        shear[0] = basis.constant[0]
    elif mean_sd:
        shear = basis.constant * (1 - geometry.share)
        mean = scaled_normal("mean", 0.0, given(mean_sd), hints.mean, min(mean_sd, hints.scale))
    centre = pt.zeros(basis.size) if mean is None else mean * given(shear)

    if geometry.axes is None and variances is None and factors is None:
        # The sampler's own variable serves, since storing z too would double the memory.
        step = prior_sd * np.sqrt(geometry.share)
        unit = given(step)
        total = unit * pm.Normal(mu=centre / unit, sigma=sd / unit, **variable)
        term = LatentTerm(variable["name"], basis, shear, gain=step)
    else:
        if geometry.axes is not None:
            total = _rotated(basis, geometry, hints, variances, sd, prior_sd, variable)
        else:
            start, precision = geometry.start.copy(), hints.precision
            start[0] += hints.mean * shear[0] / prior_sd[0] if folded else 0.0
            lift = 0.0 if mean is None else (mean - given(hints.mean)) * given(basis.constant)
            if factors is None:
                relative = sd / given(prior_sd)
                total = _independent(geometry.share, start, lift, relative, precision, variable)
                total = centre + given(prior_sd) * total
            else:
                total = centre + _correlated(
                    basis, geometry, lift, sd, factors, precision, variable
                )
        term = LatentTerm(name, basis, shear)
        pm.Deterministic(name, total, dims=dim)
    if not folded:
        return term, total - centre, mean
    mean = given(folded) * total[0] / sd[0] + own[0] * pm.Normal("mean_scaled")
    mean = given(mean_sd) * mean / sd[0]
    return term, pt.inc_subtensor(total[0], -mean * given(shear[0])), mean


def _stretch(share: Tensor, variance: Tensor, precision: Tensor) -> Tensor:
    """The factor on a posterior sd, given those on the prior's variance and the data's precision.

    The posterior mean is multiplied by its square, and by `precision`.
    """
    return pt.sqrt(variance / (share + (1 - share) * variance * precision))


def _independent(
    share: Floats, start: Floats, lift: Tensor, sd: Tensor, precision: Tensor, variable: dict
) -> Tensor:
    """Normals with these sds. The data want them lower by `lift`, which the mean supplies."""
    left = given(share)
    stretch, unit = _stretch(left, sd**2, precision), given(np.sqrt(share))
    origin = stretch * precision * (given(start) - (1 - left) * lift)
    u = pm.Normal(mu=-origin / unit, sigma=sd / (stretch * unit), **variable)
    return stretch * (origin + unit * u)


def _rotated(
    basis: Basis,
    geometry: Geometry,
    hints: Hints,
    variances: Tensor | None,
    sd: Tensor,
    prior_sd: Floats,
    variable: dict,
) -> Tensor:
    """Normals with these sds, sampled along the posterior's axes."""
    assert geometry.axes is not None and geometry.drift is not None
    along_axes: Tensor = 1.0
    if variances is not None:
        components, of_word = _variance_components(basis)
        overlaps = np.square(geometry.axes.T)
        along_axes = pt.dot(given((overlaps / prior_sd**2) @ components[of_word]), variances)
        along_axes += given(overlaps @ (1 - prior_sd**-2))
    stretch = _stretch(given(geometry.share), along_axes, hints.precision)
    origin = given(geometry.start)
    if hints.curve_moves is not None:
        origin += pt.dot(given(geometry.drift), hints.curve_moves)
    origin *= stretch**2 * hints.precision
    unit, axes = stretch * given(np.sqrt(geometry.share)), given(geometry.axes)
    scale = given(prior_sd)

    def log_density(u: Tensor, origin: Tensor, unit: Tensor, sd: Tensor, axes: Tensor) -> Tensor:
        white = pt.dot(axes, origin + unit * u) / sd
        return (pt.log(unit / sd) - 0.5 * white**2 - _LOG_ROOT_2_PI).sum()

    def draw(
        origin: Floats, unit: Floats, sd: Floats, axes: Floats, rng: Generator, size: object
    ) -> Floats:
        return (axes.T @ rng.normal(0, sd) - origin) / unit

    parameters = (origin, unit, sd / scale, axes)
    u = _custom(parameters, "(n),(n),(n),(n,n)", log_density, draw, variable)
    return scale * pt.dot(axes, origin + unit * u)


def _correlated(
    basis: Basis,
    geometry: Geometry,
    lift: Tensor,
    sd: Tensor,
    factors: Tensor,
    precision: Tensor,
    variable: dict,
) -> Tensor:
    """Coefficients z = T D x for a standard normal x, where T is unit triangular and D diagonal.

    D x is an average of u and of T^-1 u, each shifted and scaled, so the Jacobian is triangular.
    """
    diagonal, triangles = _factor_roots(basis, factors)
    varied = [(site, size) for site, size in enumerate(basis.shape) if size > 1]

    def times(stack: Tensor, vector: Tensor) -> Tensor:
        return kronecker([pt.specify_shape(stack[p, :n, :n], (n, n)) for p, n in varied], vector)

    identity = np.eye(basis.vectors.shape[1])
    inverses = pt.linalg.solve_triangular(triangles, identity, lower=True, b_ndim=2)
    sd, share, start = sd * diagonal, given(geometry.share), given(geometry.start)
    stretch, unit = _stretch(share, sd**2, precision), given(np.sqrt(geometry.share))
    free, pinned = (stretch * precision * x for x in (times(triangles.mT, start), start - lift))
    parameters = (share, unit, free, pinned, stretch / sd, inverses)

    def white(u: Tensor, *parameters: Tensor) -> Tensor:
        share, unit, free, pinned, gain, inverses = parameters
        moved = times(inverses, pinned + unit * u)
        return gain * (share * (free + unit * u) + (1 - share) * moved)

    def log_density(u: Tensor, *parameters: Tensor) -> Tensor:
        _, unit, _, _, gain, _ = parameters
        return (pt.log(gain * unit) - 0.5 * white(u, *parameters) ** 2 - _LOG_ROOT_2_PI).sum()

    def draw(*parameters: Any, rng: Generator, size: object) -> Floats:
        share, unit, free, pinned, gain, inverses = parameters
        inverse = Kronecker([inverses[p, :n, :n] for p, n in varied])
        target, step = rng.standard_normal(basis.size) / gain, np.zeros(basis.size)
        for _ in range(sum(basis.shape)):  # Each pass settles one more level of the triangle.
            step += target - share * (free + step) - (1 - share) * inverse(pinned + step)
        return step / unit

    u = _custom(parameters, "(n),(n),(n),(n),(n),(l,w,w)", log_density, draw, variable)
    return times(triangles, sd * white(u, *parameters))


def _relative_sd(basis: Basis, variances: Tensor) -> Tensor:
    """The coefficients' prior sds, as multiples of those under the basis's own kernel."""
    if isinstance(basis.kernel, ProductKernel):
        return pt.sqrt(variances / given(basis.kernel.variance)) * pt.ones(basis.size)
    components, of_word = _variance_components(basis)
    return pt.sqrt(pt.dot(given(components), variances))[given(of_word)]


def _variance_components(basis: Basis) -> tuple[Floats, Ints]:
    """Each set of sites' relative variance as a linear map of the kernel's, and each word's set."""
    assert isinstance(basis.kernel, InteractionKernel)
    rows, of_word = basis.dual_by_sites
    components = basis.kernel.components(rows)
    return components / (components @ basis.kernel.variances)[:, None], of_word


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
    product = reduce(lambda a, b: pt.outer(a, b).ravel(), varied, constant)
    return product, roots / diagonals[:, None, :]


def _custom(
    parameters: tuple, inputs: str, log_density: object, draw: object, variable: dict
) -> Tensor:
    options = dict(variable)
    return pm.CustomDist(
        options.pop("name"),
        *parameters,
        logp=log_density,
        random=draw,
        support_point=lambda _, size, first, *others: pt.zeros_like(first),
        signature=f"{inputs}->(n)",
        **options,
    )
