"""The workers of an existing Dask cluster. This is the only module that imports Dask."""

from __future__ import annotations

import concurrent.futures
import logging
import os
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import metadata
from typing import Any

import dask
import distributed

from gaugewise.batch.local import share_variables
from gaugewise.core.errors import InputError
from gaugewise.core.executor import WorkerError, Workers, using
from gaugewise.core.limits import BUDGET_VARIABLE, memory_budget
from gaugewise.core.threads import single_threaded_blas


class ClusterWorkers(Workers):
    """One task for each thread of each Dask worker. The cluster itself is left running."""

    def __init__(self, address: str) -> None:
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._version = address, metadata.version("gaugewise")
        self._unfinished: set[Future[Any]] = set()
        if not self._client.nthreads():
            logging.getLogger(__name__).warning("Waiting for workers to join %s.", address)

    @property
    def slots(self) -> int:
        with self._connected():
            return max(1, sum(self._client.nthreads().values()))

    def submit[R](self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        # Inside a partial, the arguments are not searched for Dask's own collections and keys.
        task = partial(_run_in_slot, self._version, partial(fn, *args, **kwargs))
        with self._connected(), warnings.catch_warnings():
            # The advice is to scatter, but scattered data are lost when their worker dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            remote = self._client.submit(task, key=f"gaugewise-{uuid.uuid4().hex}")
        local: Future[R] = Future()
        self._unfinished.add(local)
        local.add_done_callback(self._unfinished.discard)
        local.add_done_callback(lambda _: remote.release())
        remote.add_done_callback(partial(self._settle, local))
        return local

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Without `wait`, the tasks under way are abandoned."""
        if wait and not cancel_futures:
            concurrent.futures.wait(self._unfinished.copy())
        for future in self._unfinished.copy():
            future.cancel()
        self._client.close()

    def _settle(self, local: Future[Any], remote: distributed.Future) -> None:
        if local.cancelled():
            return
        try:
            outcome = partial(local.set_result, remote.result())
        except distributed.KilledWorker as error:
            died = f"The worker died in each of {error.allowed_failures + 1} attempts."
            outcome = partial(local.set_exception, WorkerError(f"{died} See the workers' logs."))
        except CancelledError:
            outcome = partial(local.set_exception, self._lost())
        except BaseException as error:
            outcome = partial(local.set_exception, error)
        with suppress(InvalidStateError):  # Cancelled meanwhile.
            outcome()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._client.status != "running":
            raise self._lost()
        try:
            yield
        except (OSError, distributed.client.ClosedClientError) as error:
            raise self._lost() from error

    def _lost(self) -> WorkerError:
        return WorkerError(f"The Dask scheduler at {self._address} was lost, or dropped the task.")


def _run_in_slot[R](version: str, task: Callable[[], R]) -> R:
    if (here := metadata.version("gaugewise")) != version:
        raise InputError(f"A worker has gaugewise {here}, not {version}. Install the same on all.")
    with _share, using(None):
        return task()


class _Share:
    """Holds each task to one thread and its part of the worker's memory.

    Those settings belong to the process, so the first task in makes them and the last one out
    puts them back, for whoever else uses the cluster.
    """

    def __init__(self) -> None:
        self._lock, self._tasks, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._tasks:
                self._limit(distributed.get_worker())
            self._tasks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._tasks -= 1
            if not self._tasks:
                self._undo.close()

    def _limit(self, worker: distributed.Worker) -> None:
        budget, limit = memory_budget(), worker.memory_manager.memory_limit
        if limit and not os.environ.get(BUDGET_VARIABLE):
            budget = min(budget, limit // 2)
        self._undo.enter_context(single_threaded_blas())
        # `save` sets this too, but one thread would then undo it while another was saving.
        self._undo.enter_context(dask.config.set(scheduler="synchronous"))
        for name, value in share_variables(1, budget / worker.state.nthreads).items():
            if name in os.environ:
                self._undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                self._undo.callback(os.environ.pop, name, None)
            os.environ[name] = value


_share = _Share()
