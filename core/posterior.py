"""The questions that every fit answers, whether it came from the closed form or from MCMC."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Codes, Floats, Mask
from gaugewise.core.conditions import with_condition_codes
from gaugewise.core.contrasts import Background, Mutation, Questions
from gaugewise.core.errors import InputError
from gaugewise.core.features import Feature, Features
from gaugewise.core.gauges import Gauge, SiteGauge
from gaugewise.core.limits import require_memory
from gaugewise.core.measurements import Measurements, checked_variances
from gaugewise.core.pi import Pi
from gaugewise.core.prior import Prior
from gaugewise.core.rows import Region, Rows
from gaugewise.core.scaling import ScaledRows
from gaugewise.core.space import (
    CONDITION,
    Position,
    Sequences,
    Space,
    has_conditions,
    without_condition,
)
from gaugewise.core.variance_shares import variance_shares

Z_95 = 1.959963984540054
TAILS = (0.025, 0.975)

type Seed = int | np.random.Generator | None


@dataclass(frozen=True, eq=False)
class Summary:
    """The posterior of some rows, one number each. The interval is 95% equal-tailed."""

    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    errors: Mapping[str, Floats] = field(default_factory=dict)
    """Monte Carlo standard errors by column name, where a column has one."""

    @classmethod
    def normal(cls, mean: Floats, sd: Floats, **errors: Floats) -> Summary:
        return cls(mean, sd, mean - Z_95 * sd, mean + Z_95 * sd, errors)

    @classmethod
    def of_draws(cls, draws: Floats) -> Summary:
        """From (rows, draws)."""
        lower, upper = np.quantile(draws, TAILS, axis=1)
        return cls(draws.mean(axis=1), draws.std(axis=1, ddof=1), lower, upper)

    def table(self, scales: Floats | float = 1.0) -> pd.DataFrame:
        columns = {"mean": self.mean, "sd": self.sd, "lower": self.lower, "upper": self.upper}
        return pd.DataFrame({n: scales * v for n, v in {**columns, **self.errors}.items()})


class Posterior(ABC):
    """A function on sequence space, with its uncertainty, after seeing `data`."""

    data: Measurements
    prior: Prior
    scale = "y"
    """`y` when weights are in the units of the measurements, and `latent` otherwise."""

    @property
    @abstractmethod
    def conditioning(self) -> str:
        """A sentence on what the intervals take as known."""

    @abstractmethod
    def _summarise(self, rows: ScaledRows) -> Summary:
        """The posterior of each row, before its scale is applied; likewise below."""

    @abstractmethod
    def _covariance(self, rows: ScaledRows) -> tuple[Floats, Floats]:
        """The rows' means and joint covariance."""

    @abstractmethod
    def _draws(self, rows: ScaledRows, count: int | None, rng: np.random.Generator) -> Floats:
        """(rows, draws)."""

    @abstractmethod
    def _means(self, rows: ScaledRows) -> Floats:
        """The rows' means alone."""

    @abstractmethod
    def chance_above(self, codes: Codes, reference: Codes | float) -> Floats:
        """For each sequence, the chance that the function there exceeds that at `reference`."""

    def draws_many_rows(self, letters: Mask) -> bool:
        """Whether joint draws on these letters need no covariance matrix."""
        return bool((letters <= (self.data.library.counts > 0)).all())

    @property
    def space(self) -> Space:
        return self.data.space

    @property
    def default_gauge(self) -> Gauge:
        """The gauge of `weights` when none is named: one that the data support."""
        return Gauge.supported_by(self.data.library)

    def predict(
        self,
        sequences: Sequences | Measurements,
        y_var: ArrayLike | None = None,
        columns: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """`mean` and `sd` of the function at each sequence, in the order given.

        `sd_observed` adds the noise of a new measurement with the reported variance `y_var`, which
        defaults to the mean of those in the training data.
        """
        if isinstance(sequences, Measurements):
            y_var = sequences.y_var if y_var is None else y_var
            columns = sequences.columns if columns is None else columns
            sequences = sequences.sequences
        space, columns = self.space, columns or {}
        if by_condition := has_conditions(space) and CONDITION in columns:
            space = without_condition(space)
        own = space.encode(sequences)
        codes = with_condition_codes(self.space, own, columns) if by_condition else own
        table = self.predict_codes(codes, y_var, columns)
        table.insert(0, "sequence", space.decode(own))
        return table

    def predict_codes(
        self, codes: Codes, y_var: ArrayLike | None = None, columns: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """`predict` for sequences that are already encoded."""
        summary = self._summarise(ScaledRows.of(Rows.sequences(self.space, codes), self.prior))
        noise = self.prior.y_var_scale * self._reported(y_var, len(codes)) + self.prior.noise_var
        observed = np.sqrt(summary.sd**2 + noise)
        return pd.DataFrame(
            {"mean": summary.mean, "sd": summary.sd, "sd_observed": observed, **summary.errors}
        )

    def log_predictive_density(self, data: Measurements) -> Floats:
        """The log density of each row of new measurements in the same space."""
        predicted = self.predict_codes(data.codes, data.y_var, data.columns)
        return normal_log_density(
            data.y, predicted["mean"].to_numpy(), predicted["sd_observed"].to_numpy()
        )

    def weights(
        self,
        gauge: Gauge | str | None = None,
        max_order: int | None = 2,
        *,
        features: Iterable[Feature] | None = None,
        given: Mapping[Position, str] | None = None,
        rescale: bool = False,
    ) -> pd.DataFrame:
        """Gauge-fixed weights up to `max_order` (None: all), or for the `features` named.

        `given`, such as `{"condition": "cold"}`, holds sites at a letter and describes the rest.
        With `rescale`, each row's numbers are to be multiplied by 10 ** `log10_scale`, which
        serves coefficients that lie outside the range of doubles.
        """
        site_gauge, chosen = self.features(gauge, max_order, features)
        tables = site_gauge.tables.copy()
        for position, letter in (given or {}).items():
            site = self.space.site(position)
            tables[site, 0] = np.arange(self.space.width) == self.space.code(site, letter)
            chosen = Features(self.space, chosen.words[chosen.words[:, site] == 0])
        table = self.summary(Rows(tables, chosen.words), rescale=rescale)
        table.insert(0, "feature", chosen.labels)
        table.insert(1, "order", chosen.orders)
        table.insert(6, "scale", self.scale)
        name, lam, pi = site_gauge.gauge.name, site_gauge.gauge.lam, site_gauge.gauge.pi
        table.insert(7, "gauge", f"{name} (lambda = {lam:g})" if name == "lambda-pi" else name)
        table.insert(8, "pi", pi if isinstance(pi, str) else "given")
        table.attrs.update(gauge=site_gauge.description, conditioning=self.conditioning)
        return table

    def weight_covariance(
        self,
        gauge: Gauge | str | None = None,
        max_order: int | None = 2,
        *,
        features: Iterable[Feature] | None = None,
    ) -> pd.DataFrame:
        """The joint covariance of the same weights. A gauge's constraints make it singular."""
        site_gauge, chosen = self.features(gauge, max_order, features)
        return pd.DataFrame(self.covariance(chosen.rows(site_gauge)), chosen.labels, chosen.labels)

    def weight_draws(
        self,
        gauge: Gauge | str | None = None,
        max_order: int | None = 2,
        *,
        features: Iterable[Feature] | None = None,
        draws: int | None = None,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """Joint draws of the same weights, one a row. Each lies in the gauge."""
        site_gauge, chosen = self.features(gauge, max_order, features)
        return pd.DataFrame(self.draws(chosen.rows(site_gauge), draws, seed), columns=chosen.labels)

    def effects(
        self,
        mutants: str | Iterable[str | Iterable[Mutation]],
        background: Background = None,
        pi: Pi = "uniform",
    ) -> pd.DataFrame:
        """The effect of a mutation (`A24G`), or the epistasis of several (`A24G:D30N`).

        `background` is a sequence, by default the wild type, or a region such as `{}` or
        `{3: "DE"}`, over which the effect is averaged with letters weighted by `pi`.
        """
        asked = [mutants] if isinstance(mutants, str) else list(mutants)
        table = self.summary(Questions(self.data.library, pi).interactions(asked, background))
        table.insert(0, "mutations", [str(mutations) for mutations in asked])
        return table

    def region_mean(self, regions: Region | Iterable[Region], pi: Pi = "uniform") -> pd.DataFrame:
        """The function's mean over regions like `{1: "DE", 3: "K"}`, weighting letters by `pi`."""
        asked = [regions] if isinstance(regions, Mapping) else list(regions)
        table = self.summary(Questions(self.data.library, pi).region_means(asked))
        table.insert(0, "region", [str(region) for region in asked])
        return table

    def contrast(self, coefficients: Mapping[str, float]) -> pd.Series:
        """A weighted sum of the function's values, such as `{"DKE": 1, "AKE": -1}`."""
        values = np.array(list(coefficients.values()), float)
        if not (values.size and np.isfinite(values).all()):
            raise InputError("A contrast needs at least one sequence, and finite coefficients.")
        rows = Rows.sequences(self.space, self.space.encode(coefficients))
        return self._combine(ScaledRows.of(rows, self.prior), values).table().iloc[0].rename(None)

    def variance_shares(
        self, pi: Pi | None = None, draws: int = 200, seed: Seed = 0
    ) -> pd.DataFrame:
        """The share of the function's variance due to each order, site and pair, with intervals.

        Letters are drawn from `pi`: by default uniformly, or as in the library if it is uneven.
        """
        if pi is None:
            pi = "uniform" if self.data.library.is_balanced else "library"
        gauge = Gauge.hierarchical(pi).on(self.data.library)
        if (gauge.pi > 0).sum(axis=1).max() < 2 or draws < 2:
            raise InputError(
                "Variance shares need two draws, and a site with two letters under pi."
            )
        return variance_shares(self, gauge, draws, np.random.default_rng(seed))

    def means(self, rows: Rows) -> Floats:
        """The means of any factorised rows, which cost much less than their sds."""
        scaled = ScaledRows.of(rows, self.prior)
        means = self._means(scaled)
        return means * scaled.scales(np.abs(means))

    def summary(self, rows: Rows, *, rescale: bool = False) -> pd.DataFrame:
        """Mean, sd and 95% interval of any factorised rows."""
        scaled = ScaledRows.of(rows, self.prior)
        summary = self._summarise(scaled)
        if not rescale:
            scaled.scales(summary.sd)
            return summary.table(scaled.scales(np.abs(summary.mean) + summary.sd))
        power, rest = np.divmod(scaled.log_scale, np.log(10))
        return summary.table(np.exp(rest)).assign(log10_scale=power.astype(int))

    def covariance(self, rows: Rows) -> Floats:
        """The joint covariance of any factorised rows."""
        require_joint(len(rows))
        scaled = ScaledRows.of(rows, self.prior)
        covariance = self._covariance(scaled)[1]
        scales = scaled.scales(np.sqrt(np.maximum(np.diagonal(covariance), 0)), power=2)
        covariance *= scales[:, None]
        covariance *= scales
        return covariance

    def draws(self, rows: Rows, draws: int | None = None, seed: Seed = 0) -> Floats:
        """(draws, rows): joint draws of any factorised rows. By default 1,000, or all sampled."""
        if draws is not None and draws < 1:
            raise InputError(f"The number of draws must be at least 1, not {draws}.")
        scaled = ScaledRows.of(rows, self.prior)
        values = self._draws(scaled, draws, np.random.default_rng(seed))
        values *= scaled.scales(np.maximum(values.max(axis=1), -values.min(axis=1)))[:, None]
        return values.T

    def features(
        self,
        gauge: Gauge | str | None,
        max_order: int | None,
        features: Iterable[Feature] | None = None,
    ) -> tuple[SiteGauge, Features]:
        """The gauge on this library, and the features that `weights` lists."""
        gauge = Gauge.named(gauge) if isinstance(gauge, str) else gauge or self.default_gauge
        site_gauge = gauge.on(self.data.library)
        if features is None:
            return site_gauge, Features.up_to(self.space, site_gauge.listed, max_order)
        chosen = Features.parse(self.space, features)
        site_gauge.check_features(chosen.words)
        return site_gauge, chosen

    def _combine(self, rows: ScaledRows, coefficients: Floats) -> Summary:
        require_joint(len(rows))
        mean, covariance = self._covariance(rows)
        variance = max(float(coefficients @ covariance @ coefficients), 0.0)
        return Summary.normal(np.array([coefficients @ mean]), np.sqrt([variance]))

    def _reported(self, y_var: ArrayLike | None, count: int) -> Floats:
        if y_var is not None:
            values = np.asarray(y_var)
            return checked_variances(np.full(count, values) if values.ndim == 0 else values, count)
        return np.full(count, 0.0 if self.data.y_var is None else self.data.y_var.mean())


def normal_log_density(y: Floats, mean: Floats, sd: Floats) -> Floats:
    return -0.5 * np.square((y - mean) / sd) - np.log(sd * np.sqrt(2 * np.pi))


def require_joint(count: int) -> None:
    require_memory(
        4 * 8 * count**2,
        f"The joint covariance of {count:,} coefficients",
        "Ask for a lower order, or name the features that you need.",
    )


def require_draws(n_rows: int, count: int) -> None:
    require_memory(
        2 * 8 * n_rows * count,
        f"Keeping {count:,} draws of {n_rows:,} coefficients",
        "Ask for fewer draws or a lower order, or name the features that you need.",
    )
