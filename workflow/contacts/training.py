"""Training contact parameters on a set of families."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

from gaugewise.analytic.contacts.parameters import Parameters
from gaugewise.analytic.contacts.training import (
    Example,
    Settings,
    family_examples,
    learn_parameters,
)
from gaugewise.contacts.families import Family, map_families
from gaugewise.core.errors import InputError
from gaugewise.core.limits import require_memory
from gaugewise.core.progress import progress

BYTES_PER_PAIR = 5500
"""Two blocks of 400 singles and some scores, for a family and half of the time its thinned copy."""


def train(
    families: Sequence[Family], settings: Settings | None = None, executor: Executor | None = None
) -> Parameters:
    """Learn the mixtures, the prior and the stack. `executor` spreads the Potts fits."""
    settings = settings or Settings()
    if len({family.group for family in families}) < 2:
        raise InputError("Training cross-fits, so it needs families from at least two groups.")
    # Reading is quick, and finds a bad file or too large a job before the first fit.
    n_pairs = sum(family.read()[0].length ** 2 // 2 for family in families)
    job = f"Training on {len(families):,} families"
    require_memory(BYTES_PER_PAIR * n_pairs, job, "Use fewer or shorter families.")
    nested = map_families(partial(_examples, settings), families, executor)
    with progress("Learning", settings.stages + 2) as advance:
        return learn_parameters([e for examples in nested for e in examples], settings, advance)


def _examples(settings: Settings, family: Family) -> list[Example]:
    alignment, structure = family.read()
    return family_examples(family.name, family.group, alignment, structure.distances, settings)
