"""Training the mixtures, the prior and the stack on families of known structure.

Each learner is fitted once per fold, and the next learns from predictions for families that it
has not seen, as it will meet them in use. Homologous families share a group, and so a fold.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import lightgbm
import numpy as np
from scipy.optimize import minimize

from gaugewise.analytic.contacts.distances import count_distances
from gaugewise.analytic.contacts.features import sigmoid
from gaugewise.analytic.contacts.laplace import log_bayes_factors
from gaugewise.analytic.contacts.learning import Labelled, learn_mixture
from gaugewise.analytic.contacts.metrics import MIN_SEPARATION, calibration_error, top_precision
from gaugewise.analytic.contacts.parameters import Parameters
from gaugewise.analytic.contacts.potts import fit_potts
from gaugewise.analytic.contacts.stack import Evidence, Inputs
from gaugewise.core.arrays import Floats, Ints, Mask
from gaugewise.core.contacts import METHODS
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.contacts.mixture import Mixture, PairStatistics
from gaugewise.core.contacts.structures import CONTACT_DISTANCE
from gaugewise.core.errors import InputError
from gaugewise.core.limits import thread_count

MAX_PAIRS_PER_FAMILY = {True: 500, False: 1000}
MAX_GAP_FRACTION = 0.5
HELD_OUT_PER_CLASS = 1000
THINNED_ROWS = (8, 300)


@dataclass(frozen=True)
class Settings:
    method: str = METHODS[0]
    components: int = 3
    pairs_per_class: int = 10_000
    non_contact_distance: float = CONTACT_DISTANCE
    min_diversity: float = 0.3
    """The mixtures learn from families with sqrt(sequences) / length above this."""
    precision_sd: float = 100.0
    stages: int = 3
    trees: int = 250
    folds: int = 4
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    group: str
    evidence: Evidence
    distances: Floats
    thinned: bool = False

    @property
    def contacts(self) -> Mask:
        return self.distances < CONTACT_DISTANCE

    @property
    def scored(self) -> Mask:
        return np.isfinite(self.distances) & (self.evidence.alignment.separations >= MIN_SEPARATION)


def family_examples(
    name: str, group: str, alignment: Alignment, distances: Floats, settings: Settings
) -> list[Example]:
    """A family, and half of the time a few of its rows, so that shallow alignments are learned."""
    rng = np.random.default_rng([settings.seed, *name.encode()])
    alignments = [alignment]
    n_rows = int(np.exp(rng.uniform(*np.log(THINNED_ROWS))))
    if rng.random() < 0.5 and 2 * n_rows < alignment.n_sequences:
        rows = np.r_[0, 1 + rng.choice(alignment.n_sequences - 1, n_rows, replace=False)]
        if (alignment.codes[rows] != alignment.codes[0]).any():
            alignments.append(replace(alignment, codes=alignment.codes[rows]))
    fits = (fit_potts(each, settings.method, seed=settings.seed) for each in alignments)
    return [Example(name, group, Evidence.of(fit), distances, k > 0) for k, fit in enumerate(fits)]


def learn_parameters(
    examples: Sequence[Example], settings: Settings, advance: Callable[[], None] = lambda: None
) -> Parameters:
    """Fit everything. `advance` is called after each of `settings.stages` + 2 steps."""
    rng = np.random.default_rng(settings.seed)
    folds = assign_folds([example.group for example in examples], settings.folds, rng)
    log_bayes: list[Any] = [None] * len(examples)
    for fold in range(folds.max() + 1):
        others = [e for e, home in zip(examples, folds, strict=True) if home != fold]
        mixture, _ = _mixture(others, settings, rng)
        for k in np.flatnonzero(folds == fold).tolist():
            log_bayes[k] = log_bayes_factors(examples[k].evidence.statistics, mixture)
    mixture, monitor = _mixture(examples, settings, rng)
    distance_mixture, _ = _mixture(examples, settings, rng, by_distance=True)
    advance()

    cross_fit = partial(_cross_fit, examples, folds, settings=settings, rng=rng)
    prior, log_odds = cross_fit([example.evidence.prior_inputs for example in examples], None)
    log_odds = [odds + bayes for odds, bayes in zip(log_odds, log_bayes, strict=True)]
    figures = {
        "apc": _figures(examples, [example.evidence.scores.apc for example in examples]),
        "likelihood": _figures(examples, log_bayes),
        "posterior": _figures(examples, log_odds),
    }
    advance()
    stages = []
    for stage in range(settings.stages):
        parts = zip(examples, log_bayes, log_odds, strict=True)
        inputs = [partial(e.evidence.stage_inputs, bayes, odds) for e, bayes, odds in parts]
        trees, log_odds = cross_fit(inputs, log_odds)
        stages.append(trees)
        figures[f"stage {stage + 1}"] = _figures(examples, log_odds)
        advance()

    held_out = np.concatenate([odds[e.scored] for e, odds in zip(examples, log_odds, strict=True)])
    contacts = np.concatenate([e.contacts[e.scored] for e in examples])
    slope, intercept = calibration = _calibrate(held_out, contacts)
    whole = [example for example in examples if not example.thinned]
    counts = [count_distances(e.evidence.alignment.separations, e.distances) for e in whole]
    record = {
        "settings": asdict(settings),
        "families": [example.name for example in whole],
        "held_out_log_likelihood": monitor,
        "cross_validated_precision": figures,
        "calibration_error": calibration_error(sigmoid(slope * held_out + intercept), contacts),
    }
    return Parameters(
        mixture, distance_mixture, np.sum(counts, axis=0), prior, stages, calibration, record
    )


def assign_folds(groups: Sequence[str], n_folds: int, rng: np.random.Generator) -> Ints:
    names, group_of = np.unique(groups, return_inverse=True)
    if min(len(names), n_folds) < 2:
        raise InputError("Training cross-fits, so it needs at least two groups and two folds.")
    return (rng.permutation(len(names)) % n_folds)[group_of]


def select_pairs(
    examples: Sequence[Example], settings: Settings, rng: np.random.Generator
) -> tuple[PairStatistics, Floats]:
    """Well-covered pairs and their distances, shuffled, contacts and others taking turns."""
    chosen: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
    for k, example in enumerate(examples):
        alignment = example.evidence.alignment
        diversity = np.sqrt(alignment.n_sequences) / alignment.length
        if example.thinned or diversity <= settings.min_diversity:
            continue
        (i, j), covered = alignment.pairs, alignment.gap_fractions <= MAX_GAP_FRACTION
        usable = example.scored & covered[i] & covered[j] & (example.evidence.statistics.depths > 1)
        far = example.distances >= settings.non_contact_distance
        for state, members in ((True, example.contacts), (False, far)):
            pairs = rng.permutation(np.flatnonzero(usable & members))
            chosen[state] += [(k, pair) for pair in pairs[: MAX_PAIRS_PER_FAMILY[state]]]
    size = min(settings.pairs_per_class + HELD_OUT_PER_CLASS, *map(len, chosen.values()))
    if size < 10:
        raise InputError(
            f"Only {size} pairs of each class pass the selection rules. Add families, or lower "
            f"the diversity required, sqrt(sequences) / length > {settings.min_diversity}."
        )
    picks = np.stack([rng.permutation(pairs)[:size] for pairs in chosen.values()], 1).reshape(-1, 2)
    statistics = PairStatistics.join([examples[k].evidence.statistics[[p]] for k, p in picks])
    return statistics, np.array([examples[k].distances[p] for k, p in picks])


def _mixture(
    examples: Sequence[Example],
    settings: Settings,
    rng: np.random.Generator,
    by_distance: bool = False,
) -> tuple[Mixture, list[float]]:
    pairs, distances = select_pairs(examples, settings, rng)
    states = distances if by_distance else distances < CONTACT_DISTANCE
    cut = 2 * min(HELD_OUT_PER_CLASS, len(pairs) // 20)
    training: Labelled = pairs[cut:], states[cut:]
    held_out: Labelled = pairs[:cut], states[:cut]
    return learn_mixture(
        training, settings.components, held_out, settings.precision_sd, seed=settings.seed
    )


def _cross_fit(
    examples: Sequence[Example],
    folds: Ints,
    inputs: Sequence[Inputs],
    previous: Sequence[Floats] | None,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[str, list[Floats]]:
    """The trees for all families, and each family's log odds from the folds that it is not in."""
    rows, labels, weights, homes = [], [], [], []
    for k, example in enumerate(examples):
        # Easy pairs are many and teach little: sample them, and weight those drawn to make up.
        guess = 0.04 if previous is None else sigmoid(previous[k])
        chance = np.where(example.contacts, 1, np.clip(4 * guess, 0.06, 1))
        chance[example.evidence.alignment.separations < 3] = 0.1
        pairs = np.flatnonzero((rng.random(len(chance)) < chance) & np.isfinite(example.distances))
        rows.append(inputs[k](pairs))
        labels.append(example.contacts[pairs])
        weights.append(1 / chance[pairs])
        homes.append(np.full(len(pairs), folds[k]))
    options = {
        "objective": "binary",
        "learning_rate": 0.06,
        "num_leaves": 15 if previous is None else 31,
        "min_data_in_leaf": 40,
        "lambda_l2": 30,
        "feature_fraction": 0.2,
        "max_bin": 63,
        "deterministic": True,
        "force_col_wise": True,
        "seed": settings.seed,
        "num_threads": thread_count(),
        "verbosity": -1,
    }
    data = lightgbm.Dataset(
        np.concatenate(rows), np.concatenate(labels), weight=np.concatenate(weights), params=options
    )
    home = np.concatenate(homes)
    subsets = [data.subset(np.flatnonzero(home != f).tolist()) for f in range(folds.max() + 1)]
    *by_fold, trees = (
        lightgbm.train(options, part, settings.trees).model_to_string() for part in [*subsets, data]
    )
    parts = zip(examples, folds, inputs, strict=True)
    return trees, [e.evidence.log_odds(by_fold[fold], each) for e, fold, each in parts]


def _calibrate(log_odds: Floats, contacts: Mask) -> Floats:
    """Platt's scaling, held near the identity by a unit normal prior."""
    design = np.column_stack([log_odds, np.ones(len(log_odds))])

    def loss(x: Floats) -> tuple[float, Floats]:
        z, drift = design @ x, x - [1, 0]
        value = (np.logaddexp(0, z) - z * contacts).sum() + drift @ drift / 2
        return float(value), design.T @ (sigmoid(z) - contacts) + drift

    return minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B").x


def _figures(examples: Sequence[Example], scores: Sequence[Floats]) -> dict[str, float]:
    whole = [(e, s) for e, s in zip(examples, scores, strict=True) if not e.thinned]
    figures = {}
    for separation in (6, 24):
        each = [top_precision(e.evidence.alignment, s, e.distances, separation) for e, s in whole]
        if known := [value for value in each if np.isfinite(value)]:
            figures[f"sep{separation}_L"] = float(np.mean(known))
    return figures
