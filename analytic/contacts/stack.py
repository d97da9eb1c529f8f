"""The learned prior, and the stages of boosted trees that are stacked on the posterior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gaugewise.analytic.contacts import features
from gaugewise.analytic.contacts.features import Coevolution, PairView
from gaugewise.analytic.contacts.laplace import pair_statistics
from gaugewise.analytic.contacts.onehot import Singles
from gaugewise.analytic.contacts.potts import Potts
from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.contacts.mixture import PairStatistics
from gaugewise.core.limits import thread_count
from gaugewise.core.threads import slices

PAIRS_PER_BLOCK = 100_000

type Inputs = Callable[[Ints | slice], Singles]
"""The feature matrix of some of an alignment's pairs."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """What prediction and training keep of a Potts fit."""

    alignment: Alignment
    statistics: PairStatistics
    clipped: Floats
    scores: Coevolution

    @classmethod
    def of(cls, potts: Potts) -> Evidence:
        statistics, clipped = pair_statistics(potts.counts, potts.couplings, potts.penalty)
        return cls(potts.alignment, statistics, clipped, Coevolution.of(potts))

    def prior_inputs(self, pairs: Ints | slice) -> Singles:
        return features.as_matrix(features.profile_features(PairView(self.alignment, pairs)))

    def stage_inputs(self, log_bayes: Floats, previous: Floats, pairs: Ints | slice) -> Singles:
        view = PairView(self.alignment, pairs)
        return features.as_matrix(
            features.profile_features(view)
            + features.evidence_features(view, self.scores, log_bayes)
            + features.pattern_features(view, previous)
        )

    def log_odds(self, trees: str, inputs: Inputs) -> Floats:
        booster = _booster(trees)
        blocks = slices(len(self.statistics), PAIRS_PER_BLOCK)
        predict = partial(booster.predict, raw_score=True, num_threads=thread_count())
        return np.concatenate([predict(np.ascontiguousarray(inputs(block))) for block in blocks])

    def stacked_log_odds(self, stages: list[str], log_bayes: Floats, prior: Floats) -> Floats:
        log_odds = prior + log_bayes
        for trees in stages:
            log_odds = self.log_odds(trees, partial(self.stage_inputs, log_bayes, log_odds))
        return log_odds


@lru_cache(maxsize=8)
def _booster(trees: str) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=trees)
