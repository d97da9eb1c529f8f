"""What a batch does to one input, and the part of it that runs on a worker."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from gaugewise.core.errors import GaugewiseError, InputError


@dataclass(frozen=True, eq=False)
class Job:
    write: Callable[..., Sequence[str]]
    """`write(source, target, **options)` makes one output, and returns remarks on the input."""
    suffix: str
    options: Mapping[str, Any]
    """A `Path` here is a file that every input uses, and counts by its content."""

    @property
    def shared_files(self) -> list[Path]:
        return [value for value in self.options.values() if isinstance(value, Path)]

    @cached_property
    def recipe(self) -> str:
        """A hash of all that decides an output, but for the input itself."""
        described = [metadata.version("gaugewise"), self.suffix, self.options]
        text = json.dumps(described, sort_keys=True, default=_describe)
        return hashlib.sha256(text.encode()).hexdigest()


@dataclass(frozen=True)
class Product:
    """A worker's account of an output that it has written."""

    source_sha256: str
    output_sha256: str
    seconds: float
    notes: str


def produce(job: Job, source: Path, target: Path) -> Product:
    started = time.perf_counter()
    for path in (source, target.parent, *job.shared_files):
        if not path.exists():
            raise InputError(f"The worker cannot see {path}. Workers need the same file system.")
    try:
        before = file_hash(source)
        notes = job.write(source, target, **job.options)
    except (GaugewiseError, OSError, MemoryError):
        raise
    except (Exception, SystemExit) as error:  # Not every exception survives the trip back.
        raise GaugewiseError(f"Unexpected {type(error).__name__}: {error}") from error
    if file_hash(source) != before:
        raise InputError(f"{source} changed while it was being used. Run the batch again.")
    return Product(before, file_hash(target), time.perf_counter() - started, " ".join(notes))


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _describe(value: Any) -> Any:
    if isinstance(value, Path):
        return file_hash(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    # Equal objects may be written differently, which costs only a needless rerun.
    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
