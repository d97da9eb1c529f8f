"""`batch.fit`: one saved fit for each table."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaugewise import fitting
from gaugewise.analytic.solvers import named_solver
from gaugewise.batch.jobs import Job
from gaugewise.batch.running import run
from gaugewise.choices import is_auto, named_model
from gaugewise.core.errors import InputError
from gaugewise.core.families import as_family
from gaugewise.core.files import PathLike
from gaugewise.core.readers import read_measurements
from gaugewise.core.readers.options import Options
from gaugewise.core.readers.reference import read_reference

if TYPE_CHECKING:
    import pandas as pd

_READING = asdict(Options())
_MODELLING = {
    name: parameter.default
    for name, parameter in inspect.signature(fitting.fit).parameters.items()
    if name != "data"
}


def fit(
    files: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit each table, save it as `out/<stem>.nc`, and return the summary of outcomes.

    `options` are the keywords of `read_measurements` and of `fit`. A file that fails is a row with
    the status `failed`, not an exception. Work that an earlier call finished is skipped.
    """
    return run(Job(_write_fit, ".nc", _checked(options)), files, out, workers, scheduler)


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """The options with their defaults. Those that no table could satisfy are refused once, here."""
    for name in given.keys() - _READING.keys() - _MODELLING.keys():
        raise InputError(f"{name!r} is not an option of read_measurements or of fit.")
    options = _READING | _MODELLING | given
    options["fix"] = options["fix"] or None
    Options(**{name: options[name] for name in _READING})
    if isinstance(options["kernel"], str) and not is_auto(options["kernel"]):
        as_family(options["kernel"])
    named_model(options["model"], options["curve"])
    if options["solver"] != "auto":
        named_solver(options["solver"])
    if read_reference(options["wild_type"]):
        path = os.path.expanduser(options["wild_type"])
        if os.path.isfile(path):
            options["wild_type"] = Path(path).absolute()
    return options


def _write_fit(source: Path, target: Path, **options: Any) -> Sequence[str]:
    from gaugewise.storage import save

    data = read_measurements(source, **{name: options[name] for name in _READING})
    save(fitting.fit(data, **{name: options[name] for name in _MODELLING}), target)
    return data.notes
