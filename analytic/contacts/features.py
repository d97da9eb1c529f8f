"""What the learners see of a pair: its columns, its coevolution and the pairs around it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugewise.analytic.contacts.onehot import Singles
from gaugewise.analytic.contacts.potts import Potts, average_product_correction
from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.space import PROTEIN
from gaugewise.core.threads import slices

# By letter, in the order of PROTEIN: Kyte-Doolittle hydropathy, volume in cubic angstroms, charge,
# and the Chou-Fasman helix and strand propensities.
# fmt: off
_PROPERTIES = np.array([
    [1.8, 2.5, -3.5, -3.5, 2.8, -0.4, -3.2, 4.5, -3.9, 3.8,
     1.9, -3.5, -1.6, -3.5, -4.5, -0.8, -0.7, 4.2, -0.9, -1.3],
    [89, 109, 111, 138, 190, 60, 153, 167, 169, 167,
     163, 114, 113, 144, 173, 89, 116, 140, 228, 194],
    [0, 0, -1, -1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0],
    [1.42, 0.70, 1.01, 1.51, 1.13, 0.57, 1.00, 1.08, 1.16, 1.21,
     1.45, 0.67, 0.57, 1.11, 0.98, 0.77, 0.83, 1.06, 1.08, 0.69],
    [0.83, 1.19, 0.54, 0.37, 1.38, 0.75, 0.87, 1.60, 0.74, 1.30,
     1.05, 0.89, 0.55, 1.10, 0.93, 0.75, 1.19, 1.70, 1.37, 1.47],
])
# fmt: on
PROPERTIES = (_PROPERTIES - _PROPERTIES.mean(axis=1)[:, None]) / _PROPERTIES.std(axis=1)[:, None]
LETTER_CLASSES = ("G", "P", "C", "AS", "FWY", "ILV", "DEKRQN")
REACH = 8
"""How far along either sequence the features of a pair look."""

type Map = NDArray[Any]


class PairView:
    """Some pairs of an alignment, and the values of site and pair maps around them."""

    def __init__(self, alignment: Alignment, pairs: Ints | slice) -> None:
        self.alignment, self.pairs = alignment, pairs
        self.i, self.j = (sites[pairs] for sites in alignment.pairs)

    def ends(self, sites: list[Floats]) -> list[Map]:
        return [values[end] for values in sites for end in (self.i, self.j)]

    def around(self, square: Map, offsets: list[tuple[int, int]]) -> list[Map]:
        padded = np.pad(square.astype(np.float32), REACH)
        centres = (self.i + REACH) * len(padded) + self.j + REACH
        return [padded.take(centres + a * len(padded) + b) for a, b in offsets]

    def smoothed(self, square: Map) -> list[Map]:
        """Sums over the shapes in which strands and helices pack, and over boxes."""
        shapes = [
            [(k, sign * k) for k in steps]
            for sign in (1, -1)
            for steps in ((-1, 1), (-2, 2), (-4, -3, -2, -1, 1, 2, 3, 4), (-8, -7, -6, 6, 7, 8))
        ]
        shapes += [[(a, s * b) for a in (3, 4) for b in (3, 4)] for s in (1, -1)]
        for shape in shapes[-2:]:
            shape += [(-a, -b) for a, b in shape]
        shapes += [[(0, k) for k in (-4, -3, 3, 4)], [(k, 0) for k in (-4, -3, 3, 4)]]
        shapes += [[(0, -2), (0, 2), (-2, 0), (2, 0)], [(0, -1), (0, 1), (-1, 0), (1, 0)]]
        values = iter(self.around(square, [offset for shape in shapes for offset in shape]))
        sums = [np.sum([next(values) for _ in shape], axis=0) for shape in shapes]
        boxes = [_blur(_blur(square, width).T, width) for width in (1.0, 2.0, 5.0)]
        return [*sums, *(box[self.i, self.j] for box in boxes)]


def profile_features(view: PairView) -> list[Map]:
    """Separation, length, depth and column profiles: nothing about how columns covary."""
    alignment = view.alignment
    f, length = alignment.frequencies, alignment.length
    hydropathy, volume, charge, helix, strand = PROPERTIES @ f.T
    entropy = alignment.entropies - alignment.entropies.mean()
    classes = [f[:, [PROTEIN.index(a) for a in group]].sum(axis=1) for group in LETTER_CLASSES]
    burial = hydropathy - classes[-1] - 0.3 * entropy
    burial -= burial.mean()
    offsets = np.subtract.outer(np.arange(length), np.arange(length))
    sites = [hydropathy, volume, charge, helix, strand, entropy, burial, *classes]
    sites += [alignment.gap_fractions, _blur(burial, 1.5), _blur(entropy, 2.0)]
    sites += [_blur(values, 2.0) for values in (helix, strand, classes[0] + classes[1])]
    for turn, width in ((100, 4.0), (170, 2.0)):  # The periods of a helix and of a strand.
        wave = np.exp(1j * np.radians(turn) * offsets - (offsets / width) ** 2 / 2) @ burial
        sites += [wave.real, np.abs(wave)]
    sites += [np.pad(burial, 2)[2 + k :][:length] for k in (-2, -1, 1, 2)]
    i, j, separations = view.i, view.j, alignment.separations[view.pairs]
    middle = (i + j) // 2
    return [
        separations,
        separations / length,
        np.full(len(i), length),
        np.full(len(i), alignment.effective_depth),
        np.minimum(i, 10),
        np.minimum(length - 1 - j, 10),
        burial[i] + burial[j],
        np.minimum(burial[i], burial[j]),
        entropy[i] + entropy[j],
        np.abs(entropy[i] - entropy[j]),
        charge[i] * charge[j],
        classes[2][i] * classes[2][j],
        _blur(strand, 1.5)[i] + _blur(strand, 1.5)[j],
        _blur(burial, 1.5)[middle],
        *view.ends(sites),
    ]


@dataclass(frozen=True, eq=False)
class Coevolution:
    """Scores of how each pair covaries, other than its Bayes factor."""

    apc: Floats
    information: Floats
    """Mutual information, with the average product correction."""
    others: Singles

    @classmethod
    def of(cls, potts: Potts) -> Coevolution:
        alignment, scales = potts.alignment, PROPERTIES[:3].astype(np.float32)
        parts = []
        for run in slices(len(potts.couplings), 4096):
            counts, w = potts.counts[run], potts.couplings[run]
            depths = counts.sum(axis=(1, 2))
            joint = counts / np.maximum(depths, 1e-9)[:, None, None]
            apart = joint.sum(axis=2)[:, :, None] * joint.sum(axis=1)[:, None, :]
            information = (joint * np.log((joint + 1e-9) / (apart + 1e-9))).sum(axis=(1, 2))
            # Contacts show as opposite charges, or as a large residue against a small one.
            by_property = [((m @ scales.T) * scales.T).sum(axis=1) for m in (w, joint - apart)]
            energy = (w * (joint - apart)).sum(axis=(1, 2))
            peak = w.max(axis=(1, 2))
            parts.append(np.column_stack([information, energy, peak, depths, *by_property]))
        raw = np.concatenate(parts).astype(float)
        information, energy = (average_product_correction(alignment, raw[:, k]) for k in (0, 1))
        scores = [potts.frobenius, _standardised(potts.entropy_corrected), _standardised(energy)]
        return cls(potts.apc, information, np.vstack([*scores, raw.T]).astype(np.float32))


def evidence_features(view: PairView, scores: Coevolution, log_bayes: Floats) -> list[Map]:
    alignment = view.alignment
    apc = alignment.square(_standardised(scores.apc))
    information = alignment.square(_standardised(scores.information))
    bayes = alignment.square(np.arcsinh(log_bayes - np.median(log_bayes)))
    # The strength of i to i + 3 and i + 4 against i + 2 tells helices from strands.
    local = [_blur(_band(apc, k), 1.5) for k in (2, 3, 4)]
    return [
        scores.apc[view.pairs],
        log_bayes[view.pairs],
        *scores.others[:, view.pairs],
        *view.around(apc, _box(1)),
        *view.smoothed(apc),
        *view.around(bayes, [(0, 0)]),
        *view.smoothed(bayes),
        *view.around(information, [(0, 0)]),
        *view.smoothed(information),
        *_rivals(view, apc),
        *view.ends(local),
    ]


def pattern_features(view: PairView, log_odds: Floats) -> list[Map]:
    """The contact map that the last stage predicted, around each pair."""
    alignment = view.alignment
    p = alignment.square(sigmoid(log_odds).astype(np.float32), diagonal=1.0)
    distant = p * (alignment.square(alignment.separations.astype(float)) >= 6).astype(np.float32)
    two_steps = p @ p
    bridges = distant @ distant
    lines = [(k * a, k * b) for k in (-4, -3, 3, 4) for a, b in ((0, 1), (1, 0), (1, 1), (1, -1))]
    degree = distant.sum(axis=1).astype(float)
    return [
        log_odds[view.pairs],
        *view.around(p, _box(2) + lines),
        *view.smoothed(p),
        *_rivals(view, distant),
        *(m[view.i, view.j] for m in (two_steps, two_steps @ p, bridges, _blur(bridges, 1.0))),
        *view.ends([degree, _blur(degree, 2.0), *(_band(p, k) for k in (3, 4))]),
    ]


def as_matrix(features: list[Map]) -> Singles:
    return np.array(features, np.float32).T


def sigmoid(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -x))


def _rivals(view: PairView, square: Map) -> list[Map]:
    """How a pair compares with the other distant partners of its two residues."""
    sites = np.arange(len(square))
    distant = np.where(np.abs(sites[:, None] - sites) >= 6, square, 0)
    ranks = np.argsort(np.argsort(-distant, axis=1, kind="stable"), axis=1)
    i, j, best = view.i, view.j, distant.max(axis=1)
    return [ranks[i, j], ranks[j, i], square[i, j] - best[i], square[i, j] - best[j]]


def _band(square: Map, k: int) -> Floats:
    """Each site's sum with the sites k before and k after it."""
    band, total = np.diagonal(square, k), np.zeros(len(square))
    total[: len(band)] += band
    total[len(total) - len(band) :] += band
    return total


def _box(radius: int) -> list[tuple[int, int]]:
    return [(a, b) for a in range(-radius, radius + 1) for b in range(-radius, radius + 1)]


def _blur(values: Map, width: float) -> Floats:
    sites = np.arange(len(values))
    squares = ((sites[:, None] - sites) / width) ** 2
    kernel = np.exp(-np.minimum(squares, 100) / 2)
    return kernel / kernel.sum(axis=1, keepdims=True) @ values


def _standardised(scores: Floats) -> Floats:
    """In units of the noise: the spread of the bulk, which the few contacts barely move."""
    low, middle, high = np.quantile(scores, [0.16, 0.5, 0.84])
    return (scores - middle) / ((high - low) / 2 + 1e-6)
