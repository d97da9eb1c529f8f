"""The posterior that MCMC draws stand for. Reading it needs neither PyMC nor ArviZ."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.errors import InputError
from gaugewise.core.families.base import Values
from gaugewise.core.features import Features
from gaugewise.core.gauges import Gauge
from gaugewise.core.gaussian import centred_draws
from gaugewise.core.likelihoods import Observed
from gaugewise.core.limits import count_text, memory_budget, require_memory
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import Observation
from gaugewise.core.posterior import Posterior, Seed, Summary, require_draws, require_joint
from gaugewise.core.rows import Rows
from gaugewise.core.scaling import ScaledRows
from gaugewise.core.threads import slices
from gaugewise.models.description import Description
from gaugewise.models.limits import stored_order

_BLOCK = 2**24
_BATCHES = 20


@dataclass(frozen=True, eq=False, repr=False)
class SampledFit(Posterior):
    description: Description
    samples: xr.DataTree
    """The sampler's own variables and statistics. `tree` adds what ArviZ is asked about."""
    options: Mapping[str, Any] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    """Why these draws should not be trusted, as found when they were made."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", self.description.data)
        object.__setattr__(self, "prior", self.description.prior)
        observation = self.description.observation
        object.__setattr__(self, "scale", "latent" if observation is None else observation.scale)

    @property
    def default_gauge(self) -> Gauge:
        return self.description.gauge

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        sizes = self.samples["posterior"].sizes
        return sizes["chain"], sizes["draw"]

    @property
    def observation(self) -> Observation:
        if self.description.observation is None:
            raise InputError("This model has a likelihood of your own; use PyMC's tools for this.")
        return self.description.observation

    @property
    def conditioning(self) -> str:
        text = f"Intervals are 95% equal-tailed, from {math.prod(self.shape):,} draws"
        if sampled := self.description.sampled:
            text += f". They include the uncertainty in {', '.join(sampled)}"
        held = [name for name, value in self.description.fixed.items() if np.any(value)]
        if held or self.description.kernel_name == "given":
            text += f", and are conditional on {'the other' if sampled else 'the'} hyperparameters"
        warning = " NOT CONVERGED, so do not rely on them: " + " ".join(self.problems)
        return f"{text}.{warning if self.problems else ''}"

    @cached_property
    def tree(self) -> xr.DataTree:
        """What ArviZ takes: the draws with `weights` in the model's gauge, and the observed data.

        It also has the groups of `pointwise` unless they would fill much of the memory budget.
        """
        cells = math.prod(self.shape) * len(self.data)
        if self.description.observation is not None and 16 * cells <= memory_budget() / 16:
            return self.pointwise()
        return self.weight_tree()

    def weight_tree(
        self, gauge: Gauge | str | None = None, max_order: int | None = -1
    ) -> xr.DataTree:
        """The draws with `weights` in any gauge, by default up to order 2 or as far as fits."""
        site_gauge, _ = self.features(gauge, 0)
        order = (
            stored_order(self.description, site_gauge, math.prod(self.shape))
            if max_order == -1
            else max_order
        )
        features = Features.up_to(self.space, site_gauge.listed, order)
        draws = self.draws(features.rows(site_gauge)).reshape(*self.shape, -1)
        posterior = self.samples["posterior"].to_dataset().assign_coords(feature=features.labels)
        posterior["weights"] = (
            ("chain", "draw", "feature"),
            draws,
            {"gauge": site_gauge.description},
        )
        groups = {"posterior": posterior, "sample_stats": self.samples["sample_stats"].to_dataset()}
        if self.description.observation is not None:
            outcome = self.observation.likelihood.read(self.data).outcome
            groups["observed_data"] = xr.Dataset({"y": (("row", "bin")[: outcome.ndim], outcome)})
        return xr.DataTree.from_dict(groups)

    def pointwise(self, draws: int | None = None, seed: Seed = 0) -> xr.DataTree:
        """The tree with rows' log likelihoods and predictive draws, thinned to `draws` a chain."""
        observed, rng = self.observation.likelihood.read(self.data), np.random.default_rng(seed)
        thin = slice(None, None, -(-self.shape[1] // (draws or self.shape[1])))
        fit = SampledFit(self.description, self.samples.isel(draw=thin, missing_dims="ignore"))
        count = math.prod(fit.shape)
        require_memory(
            8 * count * (len(self.data) + observed.outcome.size),
            f"Keeping {count:,} draws for each of {len(self.data):,} rows",
            "Ask for fewer draws.",
        )
        density, replicated = (
            np.empty((count, len(self.data))),
            np.empty((count, *observed.outcome.shape)),
        )
        for part, latent in fit._latent_blocks(self.data.codes):
            own = Observed(observed.outcome[part], observed.exposure[part])
            response = self.observation.response(latent, fit.values)
            density[:, part] = self.observation.likelihood.log_density(response, fit.values, own)
            replicated[:, part] = self.observation.likelihood.draw(
                response, fit.values, own.exposure, rng
            )
        tree = fit.weight_tree()
        coords = {dim: tree["posterior"][dim].values for dim in ("chain", "draw")}
        for group, values in (("log_likelihood", density), ("posterior_predictive", replicated)):
            dims = ("chain", "draw", "row", "bin")[: values.ndim + 1]
            tree[group] = xr.Dataset(
                {"y": (dims, values.reshape(*fit.shape, *values.shape[1:]))}, coords
            )
        return tree

    def raw_weights(self, draws: int | None = None, seed: Seed = 0) -> pd.DataFrame:
        """Draws of all one-hot weights w under the model's prior, before the gauge is fixed.

        Their mean lies in the model's gauge, but single draws do not (Remark 1).
        """
        from gaugewise.core.regularizers.from_prior import gauge_freedom_draws

        size, count = math.prod((self.space.sizes + 1).tolist()), len(chosen := self._chosen(draws))
        require_memory(
            4 * 8 * size * count,
            f"Keeping {count:,} draws of all {count_text(size)} raw weights",
            "Ask for fewer draws, or for gauge-fixed weights.",
        )
        features = Features.kronecker_order(self.space)
        if self.description.form == "centred":
            labels = self.samples["posterior"]["all_features"].values
            return pd.DataFrame(self._flat("w")[chosen], columns=labels)
        gauge, rng = self.default_gauge.on(self.data.library), np.random.default_rng(seed)
        gauge.require_lambda_pi()
        raw = self.draws(features.rows(gauge), draws, rng) + gauge_freedom_draws(gauge, count, rng)
        return pd.DataFrame(raw, columns=features.labels)

    @cached_property
    def values(self) -> Values:
        """The parameters of the curve and the likelihood, with axes (draws, 1, ...) if sampled."""
        sampled = {name: self._flat(name)[:, None] for name in self.description.sampled}
        return {**self.description.fixed, **sampled}

    def predict_codes(
        self, codes: Codes, y_var: ArrayLike | None = None, columns: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        observation, count = self.observation, math.prod(self.shape)
        exposure = observation.exposure(self.data, self._reported(y_var, len(codes)), columns or {})
        tables = []
        for part, latent in self._latent_blocks(codes):
            weights = np.full(count, 1 / count)
            table = observation.predict(latent, weights, self.values, exposure[part], self.data)
            if self.scale == "latent":
                table |= {"latent": latent.mean(axis=0), "latent_sd": latent.std(axis=0)}
            tables.append(pd.DataFrame(table))
        empty = pd.DataFrame(columns=["mean", "sd", "sd_observed"], dtype=float)
        return pd.concat(tables, ignore_index=True) if tables else empty

    def log_predictive_density(self, data: Measurements) -> Floats:
        observed, density = self.observation.likelihood.read(data), np.empty(len(data))
        for part, latent in self._latent_blocks(data.codes):
            own = Observed(observed.outcome[part], observed.exposure[part])
            densities = self.observation.log_density(latent, self.values, own)
            density[part] = logsumexp(densities, axis=0) - np.log(len(latent))
        return density

    def chance_above(self, codes: Codes, reference: Codes | float) -> Floats:
        level: Floats | float
        if isinstance(reference, np.ndarray):
            level = self.draws(Rows.sequences(self.space, reference[None]))
        else:
            level = reference
        return np.concatenate([(v > level).mean(axis=0) for _, v in self._latent_blocks(codes)])

    def _latent_blocks(self, codes: Codes) -> Iterator[tuple[slice, Floats]]:
        """(draws, sequences) of the latent, a block of sequences at a time."""
        rows = ScaledRows.of(Rows.sequences(self.space, codes), self.prior)
        rng = np.random.default_rng(0)
        # Curves and bins add an axis to these blocks.
        for part in slices(
            len(codes), _BLOCK // math.prod(self.shape) // (4 if self.scale == "latent" else 1)
        ):
            yield part, self._marginal_draws(rows[part], rng).T

    def _summarise(self, rows: ScaledRows) -> Summary:
        columns, rng = np.zeros((5, len(rows))), np.random.default_rng(0)
        allowed = np.flatnonzero((rows.share > 0) | (rows.constant != 0))  # The others are zero.
        for part in slices(len(allowed), _BLOCK // math.prod(self.shape)):
            draws = self._marginal_draws(rows[allowed[part]], rng)
            own = Summary.of_draws(draws)
            batches = [
                b.mean(axis=1) for b in np.array_split(draws, min(_BATCHES, len(draws.T)), axis=1)
            ]
            error = np.std(batches, axis=0, ddof=1) / np.sqrt(len(batches))
            columns[:, allowed[part]] = own.mean, own.sd, own.lower, own.upper, error
        mean, sd, lower, upper, error = columns
        return Summary(mean, sd, lower, upper, {"mean_error": error})

    def _means(self, rows: ScaledRows) -> Floats:
        parts = slices(len(rows), _BLOCK // math.prod(self.shape))
        return np.concatenate([self._sampled_part(rows[part]).mean(axis=1) for part in parts])

    def _covariance(self, rows: ScaledRows) -> tuple[Floats, Floats]:
        draws = self._sampled_part(rows)
        residual = sum(t.expansion.residual_covariance(rows.rows) for t in self.description.terms)
        residual = residual * np.outer(rows.share, rows.share) * np.mean(self._scale**2)
        return draws.mean(axis=1), np.atleast_2d(np.cov(draws)) + residual

    def _combine(self, rows: ScaledRows, coefficients: Floats) -> Summary:
        return Summary.of_draws(
            coefficients[None] @ self._draws(rows, None, np.random.default_rng(0))
        )

    def _draws(self, rows: ScaledRows, count: int | None, rng: np.random.Generator) -> Floats:
        chosen = self._chosen(count)
        require_draws(len(rows), len(chosen))
        draws = self._sampled_part(rows, slice(None) if len(chosen) == len(self._scale) else chosen)
        for term in self.description.terms:
            if (outside := rows.rows.outside(term.expansion.letters)).any():
                require_joint(int(outside.sum()))
                unseen = term.expansion.residual_covariance(rows.rows[outside])
                scale = np.outer(rows.share[outside], self._scale[chosen])
                draws[outside] += scale * centred_draws(unseen, len(chosen), rng)
        return draws

    def _marginal_draws(self, rows: ScaledRows, rng: np.random.Generator) -> Floats:
        """Draws that are right for each row alone. Letters never seen add their prior variance."""
        draws = self._sampled_part(rows)
        residual = sum(t.expansion.residual_variance(rows.rows) for t in self.description.terms)
        if (unseen := np.flatnonzero(residual)).size:
            noise = rng.standard_normal((len(unseen), draws.shape[1]))
            noise -= noise.mean(axis=1, keepdims=True)
            draws[unseen] += (rows.share * np.sqrt(residual))[unseen, None] * self._scale * noise
        return draws

    def _sampled_part(self, rows: ScaledRows, chosen: np.ndarray | slice = slice(None)) -> Floats:
        mean = self._constant[chosen]
        total = np.zeros((len(rows), len(mean)))
        for term in self.description.terms:
            values = self._flat(term.variable)[chosen]
            total += term.expansion.apply(rows.rows, values.T, term.gain)
            if term.shear.any():
                total -= term.expansion.apply(rows.rows, term.shear[:, None]) * (mean - term.origin)
        total *= np.outer(rows.share, self._scale[chosen])
        total += np.outer(rows.constant, mean)
        return total

    def _chosen(self, count: int | None) -> np.ndarray:
        """Evenly spaced draws: `count` of them, or all if there are fewer."""
        total = math.prod(self.shape)
        return np.linspace(0, total - 1, min(count or total, total)).round().astype(int)

    @cached_property
    def _constant(self) -> Floats:
        for name in ("latent_shift", "mean"):
            if name in self.samples["posterior"]:
                return self._flat(name)
        return np.full(math.prod(self.shape), self.prior.mean)

    @cached_property
    def _scale(self) -> Floats:
        has_scale = "latent_scale" in self.samples["posterior"]
        return self._flat("latent_scale") if has_scale else np.ones(math.prod(self.shape))

    def variable(self, name: str) -> Floats:
        """One of the model's variables, with axes (chains, draws, ...)."""
        return np.asarray(self.samples["posterior"][name])

    @property
    def parameter_draws(self) -> dict[str, Floats]:
        """(chains, draws) of each entry of the sampled parameters, by names such as `z[0, 2]`."""
        arrays = {name: self.variable(name) for name in self.description.sampled}
        return {
            name + (str(list(index)) if index else ""): values[(..., *index)]
            for name, values in arrays.items()
            for index in np.ndindex(values.shape[2:])
        }

    def _flat(self, name: str) -> Floats:
        values = self.variable(name)
        return values.reshape(-1, *values.shape[2:])

    def __repr__(self) -> str:
        description, (chains, draws) = self.description, self.shape
        model = description.observation.name if description.observation else "your own likelihood"
        sparse = (
            f" with {description.interactions} interactions" if description.interactions else ""
        )
        numbers = [
            f"{name} {values.mean():.3g} ± {values.std():.2g}"
            for name in description.sampled
            if (values := self._flat(name)).ndim == 1
        ]
        return "\n".join(
            [
                f"MCMC posterior on {self.data!r}",
                f"Model: {model}; kernel {description.kernel_name}{sparse} ({description.form})",
                *([f"Parameters: {', '.join(numbers)}"] if numbers else []),
                *description.notes,
                f"Draws: {chains} chains of {draws:,}, {'NOT ' if self.problems else ''}converged",
                *self.problems,
            ]
        )
