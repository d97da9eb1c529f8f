"""`batch.contacts`: one table of contact probabilities for each alignment."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaugewise.analytic.contacts.parameters import Parameters
from gaugewise.batch.jobs import Job
from gaugewise.batch.running import run
from gaugewise.contacts.prediction import predict
from gaugewise.core.contacts import METHODS, check_method
from gaugewise.core.contacts.readers import read_alignment
from gaugewise.core.files import PathLike, write_csv

if TYPE_CHECKING:
    import pandas as pd


def contacts(
    files: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    parameters: PathLike | None = None,
    method: str = METHODS[0],
    seed: int = 0,
    distances: bool = False,
    min_separation: int = 1,
    first_position: int = 1,
    alphabet: str | None = None,
) -> pd.DataFrame:
    """Write each alignment's table as `out/<stem>.csv`, and return the summary of outcomes.

    The options are those of `gaugewise contacts predict`. A file that fails is a row with the
    status `failed`, not an exception. Work that an earlier call finished is skipped.
    """
    check_method(method)
    if parameters is not None:
        Parameters.load(parameters := Path(parameters).absolute())
    options = {
        "parameters": parameters,
        "method": method,
        "seed": seed,
        "distances": distances,
        "min_separation": min_separation,
        "first_position": first_position,
        "alphabet": alphabet,
    }
    return run(Job(_write_table, ".csv", options), files, out, workers, scheduler)


def _write_table(source: Path, target: Path, **options: Any) -> Sequence[str]:
    alignment = read_alignment(source, options["alphabet"], options["first_position"])
    prediction = predict(alignment, options["parameters"], options["method"], options["seed"])
    table = prediction.table(None, options["distances"], options["min_separation"])
    write_csv(table.round(7), target)
    notes = [f"Read {alignment.description}."]
    return notes if alignment.is_protein else [*notes, "RNA has no probability: rank by apc."]
