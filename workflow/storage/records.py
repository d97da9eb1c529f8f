"""Fits as plain dictionaries of text, numbers and arrays. These keys are the file format.

A record holds numbers, such as a kernel's matrices and a basis's vectors, never a recipe for them,
so it means the same whatever later becomes of the families or of LAPACK.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from gaugewise.analytic.laplace import LaplaceFit
from gaugewise.analytic.posterior import GaussianProcess, Learned
from gaugewise.core.basis import Basis
from gaugewise.core.curves import CURVES
from gaugewise.core.errors import InputError
from gaugewise.core.expansion import Expansion
from gaugewise.core.families import Family, as_family
from gaugewise.core.gauges import Gauge
from gaugewise.core.kernels import (
    GradedKernel,
    Kernel,
    ProductKernel,
    SubsetKernel,
    SumKernel,
    Term,
)
from gaugewise.core.likelihoods import LIKELIHOODS
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import Observation
from gaugewise.core.posterior import Posterior
from gaugewise.core.prior import Prior
from gaugewise.core.space import Space
from gaugewise.models.description import Description, LatentTerm
from gaugewise.sampled import SampledFit

if TYPE_CHECKING:
    import xarray as xr

type Record = dict[str, Any]

_PRIOR_NUMBERS = ("noise_var", "y_var_scale", "mean", "mean_var")
_DESCRIPTION_LISTS = ("sampled", "added_variables", "notes")


def of_fit(fit: Posterior) -> Record:
    record: Record = {"data": _of_data(fit.data), "prior": _of_prior(fit.prior)}
    if isinstance(fit, SampledFit):
        return record | _of_sampled(fit)
    if isinstance(fit, LaplaceFit):
        working = {"y": fit.working.data.y, "y_var": fit.working.data.y_var}
        own = {
            "kind": "laplace",
            "observation": _of_observation(fit.observation),
            "working": working,
        }
        return record | _of_process(fit.working) | own
    assert isinstance(fit, GaussianProcess)
    return record | _of_process(fit)


def to_fit(record: Record, tree: xr.DataTree) -> Posterior:
    data = _to_data(record["data"])
    prior = _to_prior(record["prior"], data.space)
    if record["kind"] == "sampled":
        return _to_sampled(record, data, prior, tree)
    options = dict(record["options"])
    if record["family"] == "given" and options:
        options["kernel"] = prior.kernel
    notes, free = tuple(record["notes"]), tuple(record["free"])
    learned = Learned(record["family"], record["values"], free, notes, options)
    if record["kind"] == "closed-form":
        return GaussianProcess(data, prior, record["solver"], learned)
    working = GaussianProcess(
        data.with_values(**record["working"]), prior, record["solver"], learned
    )
    return LaplaceFit(data, _to_observation(record["observation"]), working)


def _of_data(data: Measurements) -> Record:
    return {
        "alphabets": data.space.alphabets,
        "positions": data.space.positions,
        "codes": data.codes,
        "y": data.y,
        "y_var": data.y_var,
        "wild_type": data.library.wild_type,
        "lists_whole_alphabet": data.lists_whole_alphabet,
        "columns": dict(data.columns),
        "notes": data.notes,
    }


def _to_data(record: Record) -> Measurements:
    fields = {**record, "notes": tuple(record["notes"])}
    return Measurements(Space(fields.pop("alphabets"), fields.pop("positions")), **fields)


def _of_prior(prior: Prior) -> Record:
    numbers = {name: float(getattr(prior, name)) for name in _PRIOR_NUMBERS}
    return {"terms": [_of_term(term) for term in prior.kernel.terms], **numbers}


def _to_prior(record: Record, space: Space) -> Prior:
    terms = tuple(_to_term(term, space) for term in record["terms"])
    kernel: Kernel = terms[0] if len(terms) == 1 else SumKernel(terms)
    return Prior(kernel, *(record[name] for name in _PRIOR_NUMBERS))


def _of_term(term: Term) -> Record:
    if isinstance(term, ProductKernel):
        return {"type": "product", "factors": term.factors, "variance": term.variance}
    if isinstance(term, GradedKernel):
        return {"type": "graded", "contrasts": term.contrasts, "variances": term.variances}
    if isinstance(term, SubsetKernel):
        return {"type": "subsets", "sets": term.sets, "variances": term.variances}
    raise InputError(f"A fit with a {type(term).__name__} cannot be saved.")


def _to_term(record: Record, space: Space) -> Term:
    types: dict[str, Any] = {
        "product": ProductKernel,
        "graded": GradedKernel,
        "subsets": SubsetKernel,
    }
    return types[record["type"]](space, **{k: v for k, v in record.items() if k != "type"})


def _of_process(fit: GaussianProcess) -> Record:
    options = dict(fit.learned.options)
    if options:
        options |= {"kernel": _family_name(options["kernel"]), "fix": _arrays(options["fix"])}
    return {
        "kind": "closed-form",
        "solver": fit.solver,
        "family": fit.learned.family,
        "values": _arrays(fit.learned.values),
        "free": fit.learned.free,
        "notes": fit.learned.notes,
        "options": options,
    }


def _family_name(kernel: str | Family | Kernel) -> str | None:
    """The name that gives this family again, if one does."""
    if isinstance(kernel, str):
        return kernel
    try:
        return (
            kernel.name if isinstance(kernel, Family) and as_family(kernel.name) == kernel else None
        )
    except InputError:
        return None


def _of_observation(observation: Observation) -> Record:
    parts: dict[str, Any] = {"likelihood": observation.likelihood, "curve": observation.curve}
    for part, known in zip(parts.values(), (LIKELIHOODS, CURVES), strict=True):
        if part is not None and known.get(part.name) is not type(part):  # type: ignore[attr-defined]
            raise InputError(f"A fit with a {type(part).__name__} cannot be saved.")
    return {
        key: part and {"name": part.name, "settings": asdict(part)} for key, part in parts.items()
    }


def _to_observation(record: Record) -> Observation:
    likelihood, curve = record["likelihood"], record["curve"]
    return Observation(
        LIKELIHOODS[likelihood["name"]](**likelihood["settings"]),
        curve and CURVES[curve["name"]](**curve["settings"]),
    )


def _of_sampled(fit: SampledFit) -> Record:
    description = fit.description
    terms = [
        {
            "variable": term.variable,
            "shear": term.shear,
            "origin": term.origin,
            "gain": term.gain,
            "letters": term.expansion.letters,
            "vectors": term.expansion.vectors,
            "words": term.expansion.words,
            "kernel": _of_term(term.expansion.kernel)
            if isinstance(term.expansion, Basis)
            else None,
        }
        for term in description.terms
    ]
    return {
        "kind": "sampled",
        "terms": terms,
        "gauge": asdict(description.gauge),
        "observation": description.observation and _of_observation(description.observation),
        "family": description.kernel_name,
        "fixed": _arrays(description.fixed),
        "form": description.form,
        "interactions": description.interactions,
        "options": dict(fit.options),
        "problems": fit.problems,
        **{name: getattr(description, name) for name in _DESCRIPTION_LISTS},
    }


def _to_sampled(record: Record, data: Measurements, prior: Prior, tree: xr.DataTree) -> SampledFit:
    terms = []
    for term in record["terms"]:
        arrays = (term["letters"], term["vectors"], term["words"])
        expansion = Expansion(*arrays)
        if term["kernel"] is not None:
            expansion = Basis(*arrays, _to_term(term["kernel"], data.space))
        terms.append(
            LatentTerm(term["variable"], expansion, term["shear"], term["origin"], term["gain"])
        )
    lists: Record = {name: tuple(record[name]) for name in _DESCRIPTION_LISTS}
    description = Description(
        data,
        prior,
        Gauge(**record["gauge"]),
        tuple(terms),
        record["observation"] and _to_observation(record["observation"]),
        record["family"],
        record["fixed"],
        form=record["form"],
        interactions=record["interactions"],
        **lists,
    )
    groups = {name: tree[name].to_dataset() for name in ("posterior", "sample_stats")}
    groups["posterior"] = groups["posterior"].drop_vars(["weights", "feature"])
    samples = type(tree).from_dict(groups)
    return SampledFit(description, samples, record["options"], tuple(record["problems"]))


def _arrays(values: Mapping[str, Any]) -> Record:
    return {name: np.asarray(value, float) for name, value in values.items()}
