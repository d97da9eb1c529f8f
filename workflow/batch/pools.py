"""Choosing between local processes and a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from gaugewise.batch.local import LocalWorkers
from gaugewise.core.errors import InputError
from gaugewise.core.executor import Workers, using


@contextmanager
def workers(count: int | None = None, *, scheduler: str | None = None) -> Iterator[Workers]:
    """An executor on `count` local processes, or on the Dask cluster at the address `scheduler`.

    By default there is one process a core. Inside the block, the blocked solver spreads its Gram
    blocks over these workers. Leaving it abandons any task that has not finished.
    """
    check_choice(count, scheduler)
    pool = LocalWorkers(count) if scheduler is None else _connect(scheduler)
    try:
        with using(pool):
            yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def check_choice(count: int | None, scheduler: str | None) -> None:
    if count is not None and scheduler is not None:
        raise InputError("Give only one of --workers and --scheduler: a cluster has its own size.")
    if count is not None and not (isinstance(count, int) and count >= 1):
        raise InputError(f"--workers takes a whole number of at least 1, not {count!r}.")
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
        raise InputError(f"--scheduler takes an address, as in tcp://host:8786, not {scheduler!r}.")


def _connect(address: str) -> Workers:
    try:
        from gaugewise.batch.cluster import ClusterWorkers
    except ModuleNotFoundError as error:
        raise InputError(
            f"--scheduler needs Dask ({error}). Install gaugewise with its extra: gaugewise[dask]."
        ) from None
    return ClusterWorkers(address)
