"""Writing outputs, so that a failure never damages the file that was there."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gaugewise.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

type PathLike = str | os.PathLike[str]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_output(path: PathLike, *inputs: PathLike) -> None:
    """Refuse, before any long job, a destination that cannot be written or that is an input."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"Cannot write {path}: it is also an input. Give another name.")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    check_output(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A pipe or device, such as /dev/stdout, is written to, not replaced.
        return
    target = Path(path).resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write a table whose text stays text in a spreadsheet."""
    with atomic_path(path) as scratch:
        as_text(table).to_csv(scratch, index=False, lineterminator="\n")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    table = table.rename(columns=lambda n: f"'{n}" if str(n).startswith(_FORMULA_STARTS) else n)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        column = table[name].astype(str)
        if (risky := column.str.startswith(_FORMULA_STARTS)).any():
            table[name] = column.mask(risky, "'" + column)
    return table
