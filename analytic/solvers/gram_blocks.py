"""Kernel matrices times vectors, a block at a time, over threads or the current workers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.executor import current_executor
from gaugewise.core.kernels import Kernel
from gaugewise.core.limits import thread_count
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices, thread_map

_TASKS_PER_WORKER = 3
"""Enough to even out the load. More would send each vector more often."""

type _Panel = tuple[Rows, Rows | None, Floats, Floats | None]
"""Left rows, right rows unless they are the same, and vectors for K and perhaps its transpose."""


def gram_product(kernel: Kernel, rows: Rows, vectors: Floats, tile: int) -> Floats:
    """K(rows, rows) @ vectors, building each block of the lower triangle once."""
    # A task is a square of the matrix, so it carries only the square root of its work as data.
    strips = _strips(len(rows), tile, math.ceil(math.sqrt(2 * _task_count())))
    squares = [(a, b) for index, a in enumerate(strips) for b in strips[:index]]
    squares += [(a, a) for a in strips]
    panels = ((rows[a], None if a == b else rows[b], vectors[b], vectors[a]) for a, b in squares)
    total = np.zeros_like(vectors)
    products = _products(kernel, tile, panels)
    for (a, b), (forward, backward) in zip(squares, products, strict=True):
        total[a] += forward
        total[b] += backward
    return total


def cross_product(kernel: Kernel, left: Rows, right: Rows, vectors: Floats, tile: int) -> Floats:
    """K(left, right) @ vectors."""
    down = _strips(len(left), tile, _task_count())
    across = _strips(len(right), tile, -(-_task_count() // max(1, len(down))))
    squares = [(a, b) for a in down for b in across]
    panels = ((left[a], right[b], vectors[b], None) for a, b in squares)
    total = np.zeros((len(left), vectors.shape[1]))
    products = _products(kernel, tile, panels)
    for (a, _), (forward, _) in zip(squares, products, strict=True):
        total[a] += forward
    return total


def _task_count() -> int:
    workers = current_executor()
    slots = thread_count() if workers is None else workers.slots
    return 1 if slots == 1 else _TASKS_PER_WORKER * slots


def _strips(total: int, tile: int, count: int) -> list[slice]:
    """At most `count` runs of about equal length, and no more than there are tiles."""
    return slices(total, -(-total // max(1, min(count, -(-total // tile)))))


def _products(
    kernel: Kernel, tile: int, panels: Iterable[_Panel]
) -> Iterable[tuple[Floats, Floats]]:
    multiply, workers = partial(_multiply, kernel, tile), current_executor()
    return workers.stream(multiply, panels) if workers else thread_map(multiply, panels)


def _multiply(kernel: Kernel, tile: int, panel: _Panel) -> tuple[Floats, Floats]:
    left, right, of_right, of_left = panel
    symmetric, right = right is None, left if right is None else right
    forward = np.zeros((len(left), of_right.shape[1]))
    backward = np.zeros((0 if of_left is None else len(right), of_right.shape[1]))
    for a in slices(len(left), tile):
        for b in slices(a.stop if symmetric else len(right), tile):
            block = kernel.cross(left[a], right[b])
            forward[a] += block @ of_right[b]
            if of_left is not None and not (symmetric and a == b):
                backward[b] += block.T @ of_left[a]
    return forward, backward
