"""A weight prior, an optional curve and a likelihood, put together as one plain `pm.Model`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.traversal import ancestors

from gaugewise.core.arrays import Floats
from gaugewise.core.basis import Basis, letter_emphasis
from gaugewise.core.curves import Curve
from gaugewise.core.errors import InputError
from gaugewise.core.families import Family, Parameter, as_family
from gaugewise.core.families.base import Values
from gaugewise.core.features import Features
from gaugewise.core.gauges import Gauge
from gaugewise.core.hyperparameters import MEAN_SPREAD
from gaugewise.core.kernels import GradedKernel, Kernel
from gaugewise.core.likelihoods import Gaussian, Likelihood
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import ModelParameters, Observation
from gaugewise.core.prior import Prior
from gaugewise.models.coordinates import Hints
from gaugewise.models.description import ATTRIBUTE, Description, LatentTerm, random_parts
from gaugewise.models.hyperpriors import hyperprior
from gaugewise.models.kernel_prior import kernel_coefficients
from gaugewise.models.likelihoods import observe
from gaugewise.models.limits import require_samplable, stored_order
from gaugewise.models.linear import Tensor, at_rows, at_sequences, given
from gaugewise.models.sparse_prior import sparse_interactions

_GAUSSIAN = Gaussian()


@dataclass(frozen=True, eq=False)
class Start:
    """A rough solution. It places the chains and scales their steps, and leaves the model as is."""

    values: Values
    latent: Floats | None = None
    """At each row."""
    information: Floats | None = None
    pull: Floats | None = None
    """The slope of each row's log likelihood at `latent`."""


def regression(
    data: Measurements,
    kernel: str | Family | Kernel = "additive",
    likelihood: Likelihood | None = _GAUSSIAN,
    curve: Curve | None = None,
    *,
    interactions: str | None = None,
    interaction_unit: float | None = None,
    gauge: Gauge | None = None,
    fix: Mapping[str, ArrayLike] | None = None,
    priors: Mapping[str, Parameter] | None = None,
    start: Start | None = None,
) -> pm.Model:
    """latent ~ GP(mean, kernel), response = curve(latent), and y ~ likelihood(response).

    Every parameter that is not in `fix` gets a prior, which follows the data's scale unless
    `priors` replaces it. `interactions`, `laplace` or `horseshoe`, adds sparse pairwise terms,
    on the scale `interaction_unit` (by default the latent's rough sd).
    `gauge` is that of the variable `weights`; any other can be asked for after sampling.
    With `likelihood=None`, add your own on `model["latent"]`.
    """
    observation = Observation(likelihood or _GAUSSIAN, curve)
    rough, fix, priors = observation.rough_latent(data), dict(fix or {}), dict(priors or {})
    own = observation.parameters(data) if likelihood is not None else {}
    if observation.standardises:
        fix.setdefault("mean", 0.0)
    parameters = ModelParameters(as_family(kernel), rough, fix, own, priors)
    if unknown := set(priors) - {*parameters.parameters, "mean"}:
        raise InputError(f"There is no parameter {unknown.pop()!r} to give a prior to.")
    start = start or Start({})
    initial = {**parameters.typical(), **start.values, **parameters.fixed}
    reference = parameters.family.kernel(initial, data.library)
    require_samplable(reference, data.library)
    spread = MEAN_SPREAD * rough.y_scale
    mean_prior = priors.get("mean", Parameter("identity", float(rough.y.mean()), (spread,)))
    prior = Prior(
        reference,
        float(initial.get("noise_var", 0.0)),
        float(initial.get("y_var_scale", 0.0)),
        float(parameters.fixed.get("mean", mean_prior.centre)),
        0.0 if "mean" in parameters.fixed else mean_prior.spreads[0] ** 2,
    )

    with pm.Model(coords={"row": np.arange(len(data))}) as model:
        values = {n: given(v) for n, v in parameters.fixed.items() if n != "mean"}
        if not parameters.fixed.get("y_var_scale", 1):
            del values["y_var_scale"]
        for name, parameter in parameters.free.items():
            values[name] = hyperprior(name, parameter, initial[name], data)
        hints = _hints(observation, data, rough, prior, parameters, initial, values, start)
        terms, zs, mean = _kernel_terms(parameters, values, prior, hints)
        if interactions:
            unit = interaction_unit or rough.y_scale
            term, z = sparse_interactions(interactions, data.library, unit, len(data))
            terms, zs = [*terms, term], [*zs, z]
            # Only the kernel's reach matters here: it says which coefficients can be non-zero.
            pairwise = GradedKernel.variance_components(data.space, [0, 0, rough.y_scale**2])
            prior = replace(prior, kernel=reference + pairwise)
        description = Description(
            data,
            prior,
            gauge or Gauge.supported_by(data.library),
            tuple(terms),
            None if likelihood is None else observation,
            parameters.family.name,
            parameters.fixed,
            tuple(parameters.free),
            interactions=interactions,
        )
        finish(description, zs, mean, values)
    return model


def finish(
    description: Description, zs: Sequence[Tensor], mean: Tensor | None, values: Values
) -> None:
    """Add the latent, the weights and the likelihood to the current model, and describe it."""
    model, data, observation = pm.modelcontext(None), description.data, description.observation
    pairs = list(zip(description.terms, zs, strict=True))
    repeats = len(data.distinct) < len(data)
    codes = data.distinct if repeats else data.codes
    latent = sum(at_sequences(t.expansion, data.space, z, codes) for t, z in pairs)
    constant = given(description.prior.mean)
    if mean is not None:
        constant = pm.Deterministic("mean", constant + mean)
    scale: Tensor = 1.0
    if observation is not None and observation.standardises:
        scale = pm.Deterministic("latent_scale", 1 / pt.std(latent))
        constant = pm.Deterministic("latent_shift", -scale * pt.mean(latent))
        description = replace(description, prior=replace(description.prior, mean_var=1.0))
    latent = constant + scale * latent
    latent = latent[given(data.group)] if repeats else latent
    pm.Deterministic("latent", latent, dims="row")

    gauge = description.gauge.on(data.library)
    features = Features.up_to(data.space, gauge.listed, stored_order(description, gauge, 4000))
    rows = features.rows(gauge)
    parts: list[Tensor] = [at_rows(term.expansion, z, rows) for term, z in pairs]
    if all(part is not None for part in parts):
        model.add_coord("feature", features.labels)
        weights = scale * sum(parts) + constant * rows.product(rows.sums)
        pm.Deterministic("weights", weights, dims="feature")
    if observation is not None:
        response = observation.response(latent, values, pt)
        observe(observation.likelihood, response, values, observation.likelihood.read(data))
    setattr(model, ATTRIBUTE, replace(description, own_variables=random_parts(model)))


def _kernel_terms(
    parameters: ModelParameters, values: Values, prior: Prior, hints: Hints
) -> tuple[list[LatentTerm], list[Tensor], Tensor | None]:
    """Each term of the kernel. The first brings the mean with it."""
    library, random = parameters.data.library, set(pm.modelcontext(None).free_RVs)
    arrays = parameters.family.term_arrays(values, library, pt)
    letters = library.counts > 0
    emphasis = letter_emphasis(hints.codes, hints.information, letters)
    terms, zs, means, mean_sd = [], [], [], prior.mean_var**0.5
    for index, (kernel, own) in enumerate(zip(prior.kernel.terms, arrays, strict=True)):
        basis = Basis.of(kernel, letters, emphasis=emphasis)
        sampled = [array if random & set(ancestors([array])) else None for array in own]
        name = "coefficients" if len(arrays) == 1 else f"coefficients_{index + 1}"
        term, z, mean = kernel_coefficients(name, basis, sampled, hints, mean_sd)
        terms.append(replace(term, origin=prior.mean))
        zs.append(z)
        means.append(mean)
        hints, mean_sd = replace(hints, latent=0 * hints.latent, curve_moves=None), 0.0
    return terms, zs, means[0]


def _hints(
    observation: Observation,
    data: Measurements,
    rough: Measurements,
    prior: Prior,
    parameters: ModelParameters,
    initial: Values,
    values: Values,
    start: Start,
) -> Hints:
    initial = {"noise_var": 0.1 * rough.y_scale**2, **initial}
    latent, information = rough.y if start.latent is None else start.latent, start.information
    if information is None:
        information = observation.information(latent, initial, observation.likelihood.read(data))
    names = observation.curve.parameters(rough.y) if observation.curve else {}
    free = {name: parameters.free[name] for name in names if name in parameters.free}
    pulls, moves = [np.zeros((len(data), 0))], []
    for name, parameter in free.items():
        # Positive parameters move by their logarithm, so that a long tail throws nothing far.
        is_log, origin = parameter.link == "log", np.asarray(initial[name])
        moves.append(
            pt.log(values[name] / given(origin)) if is_log else values[name] - given(origin)
        )
        shifts = observation.latent_shifts(latent, initial, name) * (
            origin.ravel() if is_log else 1
        )
        pulls.append(information[:, None] * shifts)
    return Hints(
        data.codes,
        information,
        latent - prior.mean,
        np.zeros(len(data)) if start.pull is None else start.pull,
        float(initial.get("mean", prior.mean)) - prior.mean,
        rough.y_scale,
        np.hstack(pulls),
        pt.concatenate([move.ravel() for move in moves]) if moves else None,
        _precision(observation, data, latent, initial, values, parameters.free),
        observation.standardises,
    )


def _precision(
    observation: Observation,
    data: Measurements,
    latent: Floats,
    initial: Values,
    values: Values,
    free: Mapping[str, Parameter],
) -> Tensor:
    """The rows' information over that at the start, taking the noise as linear in its parts."""
    observed = observation.likelihood.read(data)
    names = [n for n in observation.likelihood.parameters(data) if n in free and not free[n].shape]
    trials = [initial, *({**initial, name: 1.01 * initial[name]} for name in names)]
    totals = np.array([observation.information(latent, t, observed).sum() for t in trials]) + 1e-300
    parts = np.maximum(100 * (totals[0] / totals[1:] - 1), 0)
    parts *= 0.99 / max(parts.sum(), 0.99)
    changes = (
        given(p) * (values[n] / given(initial[n]) - 1) for n, p in zip(names, parts, strict=True)
    )
    return 1 / (1 + sum(changes))
