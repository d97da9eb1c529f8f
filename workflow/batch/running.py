"""Running one job on many inputs: skip what is finished, survive failures, write the summary."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import astuple, dataclass, fields
from functools import partial
from pathlib import Path

import pandas as pd

from gaugewise.batch import pools
from gaugewise.batch.jobs import Job, Product, produce
from gaugewise.batch.ledger import Ledger
from gaugewise.batch.local import default_count
from gaugewise.batch.naming import stem
from gaugewise.core.errors import GaugewiseError, InputError, LimitError
from gaugewise.core.executor import WorkerError, Workers
from gaugewise.core.files import PathLike, check_output, write_csv
from gaugewise.core.limits import BUDGET_VARIABLE
from gaugewise.core.progress import progress

SUMMARY = "summary.csv"


@dataclass
class Outcome:
    """One row of the summary."""

    input: str
    output: str = ""
    status: str = "pending"
    """`done`, `skipped` or `failed`, unless the run was cut short."""
    seconds: float = float("nan")
    error: str = ""
    notes: str = ""


_COLUMNS = [field.name for field in fields(Outcome)]


def run(
    job: Job,
    files: PathLike | Iterable[PathLike],
    out: PathLike,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Write each file's output to the folder `out`, and return the summary that is also there."""
    pools.check_choice(workers, scheduler)
    folder = Path(out).expanduser().resolve()
    outcomes = _inputs(files, folder / SUMMARY)
    ledger = Ledger(folder, job)
    with ledger.opened():
        check_output(folder / SUMMARY, *job.shared_files, *filter(os.path.exists, outcomes))
        if (folder / SUMMARY).exists() and not _is_summary(folder / SUMMARY):
            raise InputError(f"{folder / SUMMARY} is not a batch's summary. Give another folder.")
        batch = _Batch(job, ledger, outcomes)
        waiting = batch.unfinished()
        batch.summarise()
        try:
            if waiting:
                with progress("Batch", len(waiting)) as advance:
                    batch.work(waiting, workers, scheduler, advance)
        finally:
            table = batch.summarise()
    return table


class _Batch:
    def __init__(self, job: Job, ledger: Ledger, outcomes: dict[Path, Outcome]) -> None:
        self._job, self._ledger, self._outcomes = job, ledger, outcomes
        self._names = ledger.names(list(outcomes), [SUMMARY])

    def unfinished(self) -> list[Path]:
        """The inputs that need work, largest first so that none runs on alone at the end."""
        waiting = []
        for source, outcome in self._outcomes.items():
            if not os.path.isfile(source):
                fault = "it is not a file" if os.path.exists(source) else "there is no such file"
                self._fail(source, InputError(f"Cannot read {outcome.input}: {fault}."))
            elif product := self._ledger.finished(source):
                self._succeed(source, "skipped", product)
            else:
                waiting.append(source)
        return sorted(waiting, key=os.path.getsize, reverse=True)

    def work(
        self,
        sources: Sequence[Path],
        count: int | None,
        scheduler: str | None,
        advance: Callable[[], None],
    ) -> None:
        """Run all together, and then alone each one that may have failed for sharing.

        A job may need more than its share of the budget, and on Dask it dies with any other task
        of its worker.
        """
        if scheduler is None:
            count = min(count or default_count(), len(sources))
        crowded = []
        with pools.workers(count, scheduler=scheduler) as pool:
            for source, error in self._attempt(pool, sources):
                over_share = isinstance(error, LimitError) and BUDGET_VARIABLE in str(error)
                starved = scheduler is None and (over_share or isinstance(error, MemoryError))
                if count != 1 and len(sources) > 1 and (starved or isinstance(error, WorkerError)):
                    crowded.append(source)
                else:
                    advance()
            while scheduler is not None and crowded:
                self._alone(pool, crowded.pop(), advance)
        if crowded:
            with pools.workers(1) as pool:
                for source in crowded:
                    self._alone(pool, source, advance)

    def summarise(self) -> pd.DataFrame:
        rows = [[_printable(cell) for cell in astuple(row)] for row in self._outcomes.values()]
        table = pd.DataFrame(rows, columns=_COLUMNS)
        self._ledger.publish(self._ledger.folder / SUMMARY, partial(write_csv, table))
        return table

    def _alone(self, pool: Workers, source: Path, advance: Callable[[], None]) -> None:
        for _ in self._attempt(pool, [source]):
            advance()

    def _attempt(
        self, pool: Workers, sources: Sequence[Path]
    ) -> Iterator[tuple[Path, Exception | None]]:
        futures: dict[Future[Product], Path] = {}
        for source in sources:
            target = self._ledger.staged(self._names[source])
            futures[pool.submit(produce, self._job, source, target)] = source
        for future in as_completed(futures):
            source = futures[future]
            try:
                self._ledger.accept(source, self._names[source], future.result())
            except Exception as error:
                self._fail(source, error)
                yield source, error
            else:
                self._succeed(source, "done", future.result())
                yield source, None

    def _succeed(self, source: Path, status: str, product: Product) -> None:
        name, plain, notes = self._names[source], stem(source) + self._job.suffix, product.notes
        if name != plain:
            notes = f"Named {name}, since {plain} would clash with another file. {notes}".strip()
        given, seconds = self._outcomes[source].input, round(product.seconds, 2)
        self._outcomes[source] = Outcome(given, name, status, seconds, notes=notes)

    def _fail(self, source: Path, error: Exception) -> None:
        name, message = self._names[source], str(error)
        if not isinstance(error, GaugewiseError | OSError):
            message = f"{type(error).__name__}: {message}"
        is_stale = os.path.isfile(self._ledger.folder / name)
        notes = f"{name} is from an earlier run, and was left as it was." if is_stale else ""
        given = self._outcomes[source].input
        self._outcomes[source] = Outcome(given, status="failed", error=message, notes=notes)


def _inputs(files: PathLike | Iterable[PathLike], summary: Path) -> dict[Path, Outcome]:
    """Each file once, by its full path. A link keeps its own name, since its target may change."""
    outcomes: dict[Path, Outcome] = {}
    for file in [files] if isinstance(files, str | os.PathLike) else files:
        if not isinstance(file, str | os.PathLike):
            raise InputError(f"A batch takes the paths of files, not a {type(file).__name__}.")
        path = Path(os.path.expanduser(file))
        source = Path(os.path.realpath(path.parent), path.name)
        if not (source == summary and _is_summary(summary)):  # As when `*.csv` is run again.
            outcomes.setdefault(source, Outcome(os.fspath(file)))
    if not outcomes:
        raise InputError("The batch has no files.")
    return outcomes


def _is_summary(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return ",".join(_COLUMNS).encode() in file.readline(1000)


def _printable(cell: object) -> object:
    """A file's name need not be valid Unicode."""
    return cell.encode(errors="backslashreplace").decode() if isinstance(cell, str) else cell
