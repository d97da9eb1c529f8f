"""Precision and calibration on families of known structure."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import pandas as pd

from gaugewise.analytic.contacts.metrics import MIN_SEPARATION, calibration_error, top_precision
from gaugewise.analytic.contacts.parameters import Parameters
from gaugewise.contacts.families import Family, map_families
from gaugewise.contacts.prediction import predict
from gaugewise.core.contacts import METHODS
from gaugewise.core.contacts.structures import CONTACT_DISTANCE

SCORES = ("probability", "posterior", "log_bayes_factor", "prior", "apc", "entropy_corrected")
CUTS = {
    f"sep{separation}_L{divisor if divisor > 1 else ''}": (separation, divisor)
    for separation in (6, 24)
    for divisor in (5, 2, 1)
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    precision: pd.DataFrame
    """A row per family and score. `sep6_L5` is the top length / 5 pairs at least 6 apart."""
    pairs: pd.DataFrame
    """The predictions for the pairs at least 6 apart whose distance is known."""

    @property
    def summary(self) -> pd.DataFrame:
        """Mean precisions, and the expected calibration error among probabilities over 0.1."""
        table = self.precision.groupby("score", sort=False)[list(CUTS)].mean()
        contacts = (self.pairs["structure_distance"] < CONTACT_DISTANCE).to_numpy()
        for name in ("probability", "posterior", "prior"):
            error = calibration_error(self.pairs[name].to_numpy(), contacts)
            table.loc[name, "calibration_error"] = error
        return table


def evaluate(
    families: Sequence[Family],
    parameters: Parameters | None = None,
    method: str = METHODS[0],
    executor: Executor | None = None,
) -> Evaluation:
    results = map_families(partial(_evaluate_one, parameters, method), families, executor)
    return Evaluation(*(pd.concat(part, ignore_index=True) for part in zip(*results, strict=True)))


def _evaluate_one(
    parameters: Parameters | None, method: str, family: Family
) -> tuple[pd.DataFrame, pd.DataFrame]:
    alignment, structure = family.read()
    table = predict(alignment, parameters, method).table(structure, distances=True)
    distances = structure.distances
    rows = [
        {"id": family.name, "score": score}
        | {
            name: top_precision(alignment, table[score].to_numpy(), distances, *cut)
            for name, cut in CUTS.items()
        }
        for score in SCORES
    ]
    scored = table[alignment.separations >= MIN_SEPARATION].dropna(subset="structure_distance")
    return pd.DataFrame(rows), scored.assign(id=family.name)
