"""Commands for many inputs at once, and the options that choose where work runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gaugewise.cli import options
from gaugewise.cli.options import Given, tell
from gaugewise.cli.reading import reading_options

if TYPE_CHECKING:
    import pandas as pd

    from gaugewise.core.executor import Workers


_scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Use the Dask cluster at, say, tcp://host:8786."
)
_workers = click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Use N processes on this machine."
)
scheduler_option = options.bundle("placing", _scheduler)
worker_options = options.bundle("placing", _scheduler, _workers)

# A path that cannot be read is one failed row, so click must not refuse it.
_files = click.argument("files", metavar="FILE...", nargs=-1, required=True)
_folder = click.option("--out", metavar="DIR", required=True, help="The folder to write to.")


@contextmanager
def executor_for(placing: Given) -> Iterator[Workers | None]:
    """The workers that the options ask for, if any."""
    if not placing:
        yield None
        return
    from gaugewise.batch.pools import workers

    with workers(placing.get("workers"), scheduler=placing.get("scheduler")) as pool:
        yield pool


@click.group()
def batch() -> None:
    """Run many files, on all cores or on a Dask cluster.

    A file that fails does not stop the others. DIR/summary.csv gives each outcome, and the exit
    status is 1 if any failed. A rerun skips finished work and redoes what changed.
    """


@batch.command("fit")
@_files
@_folder
@worker_options
@options.model_options
@options.conditions_option
@reading_options
def _fit(
    files: tuple[str, ...],
    out: str,
    placing: Given,
    modelling: Given,
    all_conditions: bool,
    reading: Given,
) -> None:
    """Fit each table, and write DIR/<file stem>.nc."""
    from gaugewise.batch.fits import fit

    _report(fit(files, out, **placing, **modelling, **reading, keep_conditions=all_conditions), out)


@batch.command("contacts")
@_files
@_folder
@worker_options
@click.option("--distances", is_flag=True, help="Add the posterior distance and its 95% interval.")
@click.option("--min-separation", type=click.IntRange(1), help="List pairs with j - i from this.")
@click.option("--first-position", type=int, help="The number of each query's first residue.")
@click.option("--alphabet", type=click.Choice(["protein", "rna"]), help="By default, detected.")
@click.option("--method", metavar="NAME", help="pseudo-likelihood or contrastive-divergence.")
@click.option("--parameters", type=options.FILE, help="A file from `contacts train`.")
@options.seed_option
def _contacts(files: tuple[str, ...], out: str, placing: Given, **choices: Any) -> None:
    """Predict each alignment's contacts, and write DIR/<file stem>.csv."""
    from gaugewise.batch.alignments import contacts

    given = {name: value for name, value in choices.items() if value is not None}
    _report(contacts(files, out, **placing, **given), out)


def _report(summary: pd.DataFrame, out: str) -> None:
    from gaugewise.batch.running import SUMMARY

    width = max(map(len, summary["input"]))
    for row in summary.itertuples():
        click.echo(f"{row.status:8} {row.input:{width}}  {row.error or Path(out, str(row.output))}")
    counts = {name: (summary["status"] == name).sum() for name in ("done", "skipped", "failed")}
    tally = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    tell(f"{tally}. Wrote {Path(out, SUMMARY)}.")
    click.get_current_context().exit(1 if counts["failed"] else 0)
