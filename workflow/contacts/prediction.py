"""From an alignment to a table of contact probabilities."""

from __future__ import annotations

import itertools
import re
import textwrap
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gaugewise.analytic.contacts import distances as distance_model
from gaugewise.analytic.contacts.features import sigmoid
from gaugewise.analytic.contacts.laplace import coupling_posterior, log_bayes_factors
from gaugewise.analytic.contacts.metrics import MIN_SEPARATION
from gaugewise.analytic.contacts.onehot import pair_index
from gaugewise.analytic.contacts.parameters import Parameters, shipped_parameters
from gaugewise.analytic.contacts.potts import Potts, fit_potts
from gaugewise.analytic.contacts.stack import Evidence
from gaugewise.core.arrays import Floats
from gaugewise.core.contacts import METHODS
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.contacts.readers import read_alignment
from gaugewise.core.contacts.structures import Structure
from gaugewise.core.errors import InputError
from gaugewise.core.files import PathLike, atomic_path
from gaugewise.core.gauges import Gauge
from gaugewise.core.library import Library
from gaugewise.core.space import Space


@dataclass(frozen=True, eq=False)
class Prediction:
    """Arrays have one entry per pair, in the order of `alignment.pairs`."""

    potts: Potts
    parameters: Parameters

    @property
    def alignment(self) -> Alignment:
        return self.potts.alignment

    @cached_property
    def evidence(self) -> Evidence:
        if not self.alignment.is_protein:
            raise InputError("Contact probabilities are for proteins; RNA gets scores only.")
        return Evidence.of(self.potts)

    @cached_property
    def log_bayes_factor(self) -> Floats:
        return log_bayes_factors(self.evidence.statistics, self.parameters.mixture)

    @property
    def prior(self) -> Floats:
        return sigmoid(self._prior_log_odds)

    @property
    def posterior(self) -> Floats:
        """Bayes' rule on the prior and the Bayes factor, and nothing else."""
        return sigmoid(self._prior_log_odds + self.log_bayes_factor)

    @cached_property
    def probability(self) -> Floats:
        """The stacked, calibrated probability of a contact."""
        slope, intercept = self.parameters.calibration
        log_odds = self.evidence.stacked_log_odds(
            self.parameters.stages, self.log_bayes_factor, self._prior_log_odds
        )
        return sigmoid(slope * log_odds + intercept)

    def distance_posterior(self) -> pd.DataFrame:
        """The probability of each bin of distance, in columns named by the bins' centres."""
        posterior = distance_model.distance_posterior(
            self.evidence.statistics,
            self.parameters.distance_mixture,
            self.parameters.distance_counts,
            self.alignment.separations,
            self.prior,
        )
        ends = [self.alignment.positions[sites] for sites in self.alignment.pairs]
        index = pd.MultiIndex.from_arrays(ends, names=["i", "j"])
        return pd.DataFrame(posterior, index, distance_model.CENTRES)

    def table(
        self, structure: Structure | None = None, distances: bool = False, min_separation: int = 1
    ) -> pd.DataFrame:
        """A row for each pair i < j. For RNA, `probability` is empty."""
        i, j = (self.alignment.positions[sites] for sites in self.alignment.pairs)
        table = pd.DataFrame({"i": i, "j": j, "probability": np.nan, "apc": self.potts.apc})
        if self.alignment.is_protein:
            for name in ("probability", "posterior", "prior", "log_bayes_factor"):
                table[name] = getattr(self, name)
        table["entropy_corrected"] = self.potts.entropy_corrected
        if distances:
            posterior = self.distance_posterior().to_numpy()
            table["distance_mean"] = posterior @ distance_model.CENTRES
            table["distance_lower"] = distance_model.distance_quantile(posterior, 0.025)
            table["distance_upper"] = distance_model.distance_quantile(posterior, 0.975)
        if structure is not None:
            table["structure_distance"] = structure.distances
        return table[self.alignment.separations >= min_separation].reset_index(drop=True)

    def couplings(self, i: int, j: int, gauge: Gauge | None = None) -> pd.DataFrame:
        """The posterior over the couplings of two positions, with 95% equal-tailed intervals.

        The gauge is zero-sum by default. Its wild type is the query, and its library the
        weighted column profiles. The table's `attrs["gauge"]` describes it.
        """
        alignment, q = self.alignment, self.alignment.n_letters
        sites = sorted({alignment.space.site(i), alignment.space.site(j)})
        if len(sites) < 2:
            raise InputError(f"A pair needs two different positions, not {i} twice.")
        pair = pair_index.py_func(*sites, alignment.length)
        posterior = coupling_posterior(
            self.evidence.statistics, pair, self.parameters.mixture, self.prior[pair]
        )
        query = np.where(
            alignment.codes[0] < q, alignment.codes[0], alignment.frequencies.argmax(1)
        )
        space: Space = alignment.space
        library = Library(space, space.mask, alignment.frequencies, query.astype(np.int16))
        fixed = (gauge or Gauge.zero_sum()).on(library)
        if fixed.eta < 1:
            raise InputError(
                "At finite lambda a pair's weights depend on all the other couplings. "
                "Use the zero-sum, wild-type or hierarchical gauge, or one of the bases."
            )
        rows = np.kron(*(fixed.tables[site, 1:][fixed.listed[site]] for site in sites))
        names = [
            [f"{space.positions[s]}={a}" for a in np.array(space.alphabets[s])[fixed.listed[s]]]
            for s in sites
        ]
        table = pd.DataFrame({"feature": list(map(" ".join, itertools.product(*names)))})
        table["mean"], table["sd"] = posterior.moments(rows)
        table["lower"], table["upper"] = (posterior.quantile(rows, p) for p in (0.025, 0.975))
        table.attrs["gauge"] = fixed.description
        return table

    def write_rr(self, path: PathLike, target: str = "query") -> None:
        """CASP's RR format: pairs at least 6 apart, best first, numbered along its sequence."""
        alignment = self.alignment
        numbers = alignment.positions - alignment.positions.min() + 1
        sequence = np.full(numbers.max(), "X")
        sequence[numbers - 1] = list(alignment.query)
        i, j = (numbers[sites] for sites in alignment.pairs)
        order = np.argsort(-self.probability, kind="stable")
        order = order[alignment.separations[order] >= MIN_SEPARATION]
        lines = ["PFRMAT RR", "TARGET " + re.sub(r"\s", "_", target), "METHOD gaugewise", "MODEL 1"]
        lines += textwrap.wrap("".join(sequence), 50)
        lines += [f"{i[k]} {j[k]} 0 8 {self.probability[k]:.5f}" for k in order]
        with atomic_path(path) as scratch:
            scratch.write_text("\n".join([*lines, "END", ""]), encoding="utf-8")

    @cached_property
    def _prior_log_odds(self) -> Floats:
        return self.evidence.log_odds(self.parameters.prior, self.evidence.prior_inputs)


def predict(
    alignment: Alignment | PathLike,
    parameters: Parameters | PathLike | None = None,
    method: str = METHODS[0],
    seed: int = 0,
) -> Prediction:
    """Fit the couplings of an alignment or its file. `parameters` default to those shipped."""
    if not isinstance(parameters, Parameters):
        parameters = shipped_parameters() if parameters is None else Parameters.load(parameters)
    if not isinstance(alignment, Alignment):
        alignment = read_alignment(alignment)
    return Prediction(fit_potts(alignment, method, seed=seed), parameters)


def contact_table(
    path: PathLike,
    parameters: Parameters | PathLike | None = None,
    method: str = METHODS[0],
    distances: bool = False,
) -> pd.DataFrame:
    """The table that `gaugewise contacts predict` writes, for one alignment file."""
    return predict(path, parameters, method).table(distances=distances)
