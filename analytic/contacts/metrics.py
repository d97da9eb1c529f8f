"""Precision and calibration against known contacts."""

import numpy as np

from gaugewise.core.arrays import Floats, Mask
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.contacts.structures import CONTACT_DISTANCE

MIN_SEPARATION = 6
"""Closer along the chain than this, a contact says little about the fold."""


def top_precision(
    alignment: Alignment, scores: Floats, distances: Floats, separation: int, divisor: int = 1
) -> float:
    """The share of contacts among the length / divisor best pairs whose distance is known."""
    eligible = (alignment.separations >= separation) & np.isfinite(distances)
    best = np.argsort(-scores[eligible], kind="stable")[: max(1, alignment.length // divisor)]
    return float((distances[eligible][best] < CONTACT_DISTANCE).mean()) if len(best) else np.nan


def calibration_error(probabilities: Floats, contacts: Mask, above: float = 0.1) -> float:
    """The expected calibration error over bins of width 0.1, among probabilities over `above`."""
    kept = probabilities > above
    if not kept.any():
        return np.nan
    bins = np.minimum(probabilities[kept] * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, probabilities[kept] - contacts[kept])).sum() / kept.sum())
