"""Worker processes on this machine, which share out its cores and its memory budget."""

from __future__ import annotations

import os
import re
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import LifoQueue
from typing import Any

import loky
import psutil
from loky.process_executor import BrokenProcessPool, TerminatedWorkerError

from gaugewise.core.executor import WorkerError, Workers
from gaugewise.core.limits import BUDGET_VARIABLE, GB, memory_budget, thread_count

ATTEMPTS = 2
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def default_count() -> int:
    """One worker a core, as long as each gets a gigabyte."""
    return max(1, min(loky.cpu_count(), memory_budget() // GB))


def share_variables(threads: int, budget: float) -> dict[str, str]:
    """The environment that holds a process to these threads, and each job to these bytes."""
    return dict.fromkeys(_THREAD_VARIABLES, str(threads)) | {BUDGET_VARIABLE: str(budget / GB)}


class LocalWorkers(Workers):
    """Each process is a pool of its own, since a death breaks a pool and all the tasks in it."""

    def __init__(self, count: int | None = None) -> None:
        self._count = count or default_count()
        threads = max(1, min(thread_count(), loky.cpu_count() // self._count))
        self._environment = share_variables(threads, memory_budget() / self._count)
        self._drivers = ThreadPoolExecutor(self._count, "gaugewise-driver")
        self._idle: LifoQueue[int] = LifoQueue()
        for slot in range(self._count):
            self._idle.put(slot)
        self._processes: dict[int, loky.ProcessPoolExecutor] = {}
        self._lock, self._closed = threading.Lock(), False

    @property
    def slots(self) -> int:
        return self._count

    def submit[R](self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        return self._drivers.submit(self._drive, partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Without `wait`, the tasks under way are killed."""
        self._drivers.shutdown(wait, cancel_futures=cancel_futures or not wait)
        with self._lock:
            self._closed = True
            processes, self._processes = self._processes, {}
        for process in processes.values():
            process.shutdown(kill_workers=True)

    def _drive[R](self, task: Callable[[], R]) -> R:
        slot = self._idle.get()
        try:
            for _ in range(ATTEMPTS):
                try:
                    return self._start(slot, task).result()
                except BrokenProcessPool as error:
                    with self._lock:
                        self._processes.pop(slot, None)
                    if not isinstance(error, TerminatedWorkerError):
                        cause = str(error.__cause__ or error).strip('"\n').splitlines()[-1]
                        raise WorkerError(f"A worker could not load its task: {cause}") from error
                    ending = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
        finally:
            self._idle.put(slot)
        how = f", with the exit code {ending[1]}" if ending else ""
        raise WorkerError(
            f"The worker died in each of {ATTEMPTS} attempts{how}. If it ran out of memory, "
            f"lower {BUDGET_VARIABLE}."
        )

    def _start[R](self, slot: int, task: Callable[[], R]) -> Future[R]:
        with self._lock:
            if self._closed:
                raise WorkerError("The workers were stopped.")
            if slot not in self._processes:
                self._processes[slot] = loky.ProcessPoolExecutor(
                    1, env=self._environment, initializer=_follow, initargs=(os.getpid(),)
                )
            return self._processes[slot].submit(task)


def _follow(parent: int) -> None:
    """Leave interrupts to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
