"""Threads for work that releases the GIL: NumPy, BLAS and numba's `nogil` loops."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

from gaugewise.core.limits import thread_count

_WORKER_NAME = "gaugewise-worker"


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, seen only once it is loaded.

    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[object]:
    """For runs of small products, where waking BLAS's threads costs more than they save."""
    return _blas().limit(limits=1, user_api="blas")


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` over the cores, in order. BLAS gets one thread per item, and nested calls none."""
    items = list(items)
    workers = min(thread_count(), len(items))
    if workers <= 1 or threading.current_thread().name.startswith(_WORKER_NAME):
        return [function(item) for item in items]
    with single_threaded_blas():
        pool = ThreadPoolExecutor(workers, thread_name_prefix=_WORKER_NAME)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)


def slices(total: int, size: int) -> list[slice]:
    """`range(total)` cut into runs of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
