"""Progress bars on standard error. They show in a terminal and stay out of logs and pipes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_one_bar = threading.Lock()


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show a bar while the block runs, and yield `advance(steps=1)`. Inner bars stay hidden."""
    console = Console(stderr=True)
    if not console.is_terminal or not _one_bar.acquire(blocking=False):
        yield lambda steps=1: None
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    try:
        with Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task(description, total=total)
            yield lambda steps=1: bar.advance(task, steps)
    finally:
        _one_bar.release()
