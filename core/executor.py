"""Workers in other processes, as the numerical code sees them: a `concurrent.futures.Executor`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from contextvars import ContextVar

from gaugewise.core.errors import GaugewiseError


class WorkerError(GaugewiseError, RuntimeError):
    """A task with no answer, because its workers died or their cluster went away."""


class Workers(Executor, ABC):
    """An executor that runs a task again when its worker dies, so tasks must be repeatable."""

    @property
    @abstractmethod
    def slots(self) -> int:
        """How many tasks can run at once, at present. At least 1."""

    def stream[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`map`, with only enough tasks under way to keep the workers busy, for large results."""
        window = 2 * self.slots
        waiting: deque[Future[R]] = deque()
        try:
            for item in items:
                waiting.append(self.submit(function, item))
                if len(waiting) >= window:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


_current: ContextVar[Workers | None] = ContextVar("gaugewise_workers", default=None)


def current_executor() -> Workers | None:
    """The workers of the innermost `using` block. Other threads, and the tasks, have none."""
    return _current.get()


@contextmanager
def using(workers: Workers | None) -> Iterator[None]:
    token = _current.set(workers)
    try:
        yield
    finally:
        _current.reset(token)
