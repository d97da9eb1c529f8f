"""Likelihoods of yes-or-no outcomes and of read counts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.scipy.special import gammaln
from scipy.special import expit, log_expit, logit

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.families.base import Parameter, Values
from gaugewise.core.likelihoods.base import Likelihood, Observed, counts, on_scale_of_y, row_text
from gaugewise.core.measurements import PSEUDOCOUNT, Measurements


@dataclass(frozen=True)
class Binomial(Likelihood):
    """`successes` out of `trials`, with log odds eta."""

    name = "binomial"

    def read(self, data: Measurements) -> Observed:
        successes, trials = (
            counts(data, column, self.name, "--trial-columns") for column in ("successes", "trials")
        )
        if (excess := successes > trials).any():
            at = int(excess.argmax())
            raise InputError(
                f"There are more successes than trials in {row_text(data, at)}: "
                f"{successes[at]:g} of {trials[at]:g}. If the two were counted separately, use "
                "the negative-binomial model."
            )
        return Observed(successes, trials)

    def exposure(self, y_var: Floats, columns: Mapping[str, Any]) -> Floats | None:
        return columns.get("trials")

    def guess(self, observed: Observed) -> Floats:
        return logit((observed.outcome + PSEUDOCOUNT) / (observed.exposure + 2 * PSEUDOCOUNT))

    def log_density(self, eta: Any, values: Values, observed: Observed) -> Any:
        k, n = observed.outcome, observed.exposure
        return _log_choose(n, k) + k * eta - n * anp.logaddexp(0.0, eta)

    def information(self, eta: Floats, values: Values, exposure: Floats) -> Floats:
        return self._effective_trials(values, exposure) * expit(eta) * expit(-eta)

    def moments(
        self, eta: Floats, values: Values, exposure: Floats, data: Measurements
    ) -> tuple[Floats, Floats]:
        observed, p = self.read(data), expit(eta)
        trials = np.maximum(self._effective_trials(values, exposure), 1)
        odds = self.guess(observed)
        # The user's y may be the fraction, its logarithm or the log odds.
        scales = [
            (observed.outcome / np.maximum(observed.exposure, 1), p, p * (1 - p) / trials),
            (log_expit(odds), log_expit(eta), (1 - p) / (trials * p + PSEUDOCOUNT)),
            (odds, eta, 1 / (trials * p + PSEUDOCOUNT) + 1 / (trials * (1 - p) + PSEUDOCOUNT)),
        ]
        explained = [on_scale_of_y(data, score, score, score)[0].var() for score, _, _ in scales]
        best = int(np.argmax(np.array(explained) >= max(explained) * (1 - 1e-9)))
        return on_scale_of_y(data, *scales[best])

    def draw(
        self, eta: Floats, values: Values, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        return rng.binomial(exposure.astype(int), expit(eta)).astype(float)

    def _effective_trials(self, values: Values, trials: Floats) -> Floats:
        return trials


@dataclass(frozen=True)
class Bernoulli(Binomial):
    """A y of 0 or 1, with log odds eta."""

    name = "bernoulli"

    def read(self, data: Measurements) -> Observed:
        if (other := (data.y != 0) & (data.y != 1)).any():
            at = int(other.argmax())
            raise InputError(
                f"The bernoulli model needs a y of 0 or 1, but {row_text(data, at)} has "
                f"{data.y[at]:g}."
            )
        return Observed(data.y, np.ones(len(data)))

    def exposure(self, y_var: Floats, columns: Mapping[str, Any]) -> Floats | None:
        return np.ones(len(y_var))

    def guess(self, observed: Observed) -> Floats:
        return 4 * observed.outcome - 2


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """Binomial, with a success rate that varies between rows as a beta of this `concentration`."""

    name = "beta-binomial"

    def parameters(self, data: Measurements) -> dict[str, Parameter]:
        return {"concentration": Parameter("log", 30.0, (1.5,))}

    def log_density(self, eta: Any, values: Values, observed: Observed) -> Any:
        k, n, total = observed.outcome, observed.exposure, values["concentration"]
        a, b = (total * anp.exp(-anp.logaddexp(0.0, sign * eta)) for sign in (-1, 1))
        rising = gammaln(k + a) - gammaln(a) + gammaln(n - k + b) - gammaln(b)
        return _log_choose(n, k) + rising + gammaln(total) - gammaln(n + total)

    def draw(
        self, eta: Floats, values: Values, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        a, b = (values["concentration"] * expit(sign * eta) + 1e-300 for sign in (1, -1))
        return rng.binomial(exposure.astype(int), rng.beta(a, b)).astype(float)

    def _effective_trials(self, values: Values, trials: Floats) -> Floats:
        return trials * (values["concentration"] + 1) / (values["concentration"] + trials)


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """Reads after selection, given those before, with log enrichment eta.

    The squared coefficient of variation beyond Poisson is 1 / input, for the input's own counting
    noise, plus a learned `dispersion`.
    """

    name = "negative-binomial"
    _PAIRS = (("input_count", "selected_count"), ("trials", "successes"))

    def read(self, data: Measurements) -> Observed:
        pair = next((pair for pair in self._PAIRS if pair[0] in data.columns), self._PAIRS[0])
        before, after = (counts(data, column, self.name, "--count-columns") for column in pair)
        return Observed(after, before)

    def exposure(self, y_var: Floats, columns: Mapping[str, Any]) -> Floats | None:
        return next((columns[before] for before, _ in self._PAIRS if before in columns), None)

    def parameters(self, data: Measurements) -> dict[str, Parameter]:
        return {"dispersion": Parameter("log", 0.1, (1.5,))}

    def guess(self, observed: Observed) -> Floats:
        return np.log((observed.outcome + PSEUDOCOUNT) / (observed.exposure + PSEUDOCOUNT))

    def shape(self, values: Values, exposure: Any) -> Any:
        return (values["dispersion"] + 1 / (exposure + PSEUDOCOUNT)) ** -1.0

    def log_density(self, eta: Any, values: Values, observed: Observed) -> Any:
        k, shape = observed.outcome, self.shape(values, observed.exposure)
        odds = eta + anp.log((observed.exposure + PSEUDOCOUNT) / shape)
        return _log_choose(k + shape - 1, k) + k * odds - (k + shape) * anp.logaddexp(0.0, odds)

    def information(self, eta: Floats, values: Values, exposure: Floats) -> Floats:
        return 1 / (np.exp(-eta) / (exposure + PSEUDOCOUNT) + 1 / self.shape(values, exposure))

    def moments(
        self, eta: Floats, values: Values, exposure: Floats, data: Measurements
    ) -> tuple[Floats, Floats]:
        # The pseudocount lifts the score of rows with few reads, and narrows its spread.
        before, shape = exposure + PSEUDOCOUNT, self.shape(values, exposure)
        mean = before * np.exp(eta)
        spread = np.log1p((mean + mean**2 / shape) / (mean + PSEUDOCOUNT) ** 2)
        score = np.log((mean + PSEUDOCOUNT) / before) - spread / 2
        return on_scale_of_y(data, self.guess(self.read(data)), score, spread)

    def draw(
        self, eta: Floats, values: Values, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        shape = self.shape(values, exposure)
        rate = rng.gamma(shape, (exposure + PSEUDOCOUNT) * np.exp(eta) / shape)
        return rng.poisson(np.minimum(rate, 1e15)).astype(float)


@dataclass(frozen=True)
class OrderedBins(Likelihood):
    """Sort-seq reads in ordered bins: a cell falls where eta plus logistic noise does.

    The cut points have positive `gaps` and sum to zero, which fixes eta's origin.
    """

    name = "sort-seq"

    def read(self, data: Measurements) -> Observed:
        count = max(2, len(_bin_names(data.columns)))
        columns = [counts(data, f"bin_{i}", self.name, "--bin-columns") for i in range(count)]
        return Observed(np.column_stack(columns), np.sum(columns, axis=0))

    def exposure(self, y_var: Floats, columns: Mapping[str, Any]) -> Floats | None:
        names = _bin_names(columns)
        return np.sum([columns[name] for name in names], axis=0) if names else None

    def parameters(self, data: Measurements) -> dict[str, Parameter]:
        gaps = np.diff(self._pooled_cuts(self.read(data)))
        return {"gaps": Parameter("log", gaps, (1.0, 0.5), 0.0, 1 / len(gaps))} if gaps.size else {}

    def guess(self, observed: Observed) -> Floats:
        cuts = self._pooled_cuts(observed)
        edges = np.r_[cuts[0] - 2, cuts, cuts[-1] + 2] - cuts.mean()
        return observed.outcome @ (edges[1:] + edges[:-1]) / (2 * np.maximum(observed.exposure, 1))

    def log_probabilities(self, eta: Any, values: Values, xp: Any = anp) -> Any:
        """Of each bin, along a new last axis."""
        if "gaps" not in values:
            return -xp.logaddexp(0.0, eta[..., None] * np.array([1.0, -1.0]))
        gaps = values["gaps"]
        count = (gaps.type.shape if hasattr(gaps, "type") else gaps.shape)[-1]
        steps = np.tri(count + 1, count, -1)
        above = eta[..., None] - xp.dot(gaps, (steps - steps.mean(axis=0)).T)
        # A bin's chance is P(above its lower cut) P(below its upper cut) (1 - exp(-gap)).
        softplus = xp.logaddexp(0.0, above)
        lower, upper = np.eye(count + 1, count + 2, 1), np.eye(count + 1, count + 2)
        widths = xp.dot(xp.log(-xp.expm1(-gaps)), np.eye(count, count + 2, 1))
        return xp.dot(above - softplus, lower) - xp.dot(softplus, upper) + widths

    def log_density(self, eta: Any, values: Values, observed: Observed) -> Any:
        ways = gammaln(observed.exposure + 1) - gammaln(observed.outcome + 1).sum(axis=-1)
        return ways + anp.sum(observed.outcome * self.log_probabilities(eta, values), axis=-1)

    def information(self, eta: Floats, values: Values, exposure: Floats) -> Floats:
        # For logistic noise, one read's information is (1 - the sum of cubed chances) / 3.
        return exposure * (1 - np.exp(3 * self.log_probabilities(eta, values)).sum(axis=-1)) / 3

    def moments(
        self, eta: Floats, values: Values, exposure: Floats, data: Measurements
    ) -> tuple[Floats, Floats]:
        observed, chances = self.read(data), np.exp(self.log_probabilities(eta, values))
        bins = np.arange(chances.shape[-1])
        mean = chances @ bins
        variance = (chances @ bins**2 - mean**2) / np.maximum(exposure, 1)
        score = observed.outcome @ bins / np.maximum(observed.exposure, 1)
        return on_scale_of_y(data, score, mean, variance)

    def draw(
        self, eta: Floats, values: Values, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        chances = np.exp(self.log_probabilities(eta, values))
        chances /= chances.sum(axis=-1, keepdims=True)
        return rng.multinomial(exposure.astype(int), chances).astype(float)

    def _pooled_cuts(self, observed: Observed) -> Floats:
        totals = observed.outcome.sum(axis=0) + PSEUDOCOUNT
        return logit(np.cumsum(totals)[:-1] / totals.sum())


def _bin_names(columns: Mapping[str, Any]) -> list[str]:
    return [name for name in columns if name.startswith("bin_")]


def _log_choose(n: Any, k: Any) -> Any:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
