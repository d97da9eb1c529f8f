"""The memory budget, against which jobs are checked before they allocate."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

from gaugewise.core.errors import InputError, LimitError

BUDGET_VARIABLE = "GAUGEWISE_MEMORY_GB"
GB = 10**9
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""For versions 2 and 1 of control groups."""


def memory_budget() -> int:
    """Bytes that one job may use: `GAUGEWISE_MEMORY_GB`, or half of the memory on offer."""
    if text := os.environ.get(BUDGET_VARIABLE):
        try:
            gigabytes = float(text)
        except ValueError:
            gigabytes = math.nan
        if not 0 < gigabytes < math.inf:
            raise InputError(f"{BUDGET_VARIABLE} must be a positive number, not {text!r}.")
        return int(gigabytes * GB)
    offered = min(psutil.virtual_memory().total, _control_group_limit())
    if hasattr(psutil, "RLIMIT_AS"):
        cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            offered = min(offered, cap)
    return int(offered) // 2


@cache
def _control_group_limit(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> float:
    """The memory that Linux allows a container or a cluster job, which psutil does not report."""
    limits = [math.inf]
    for line in membership.read_text().splitlines() if membership.is_file() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in _LIMIT_FILES:
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # The file is absent, or says "max".
                    file = root / controllers / folder / _LIMIT_FILES[controllers]
                    limits.append(int(file.read_text()))
    return min(limits)


def require_memory(n_bytes: int, job: str, advice: str) -> None:
    """Refuse `job`, a noun phrase, when its estimated size is over the budget."""
    budget = memory_budget()
    if n_bytes > budget:
        size = f"{n_bytes / GB:.3g}" if n_bytes < 1000 * GB else count_text(n_bytes // GB)
        raise LimitError(
            f"{job} needs about {size} GB, over the memory budget of {budget / GB:.3g} GB "
            f"(set by {BUDGET_VARIABLE}). {advice}"
        )


def count_text(count: int) -> str:
    """A count for a message. Sequence spaces outgrow doubles, so this takes any integer."""
    if count < 10**15:
        return f"{int(count):,}"
    exponent, fraction = divmod(math.log10(count), 1)
    return f"{10**fraction:.1f}e{exponent:.0f}"


def thread_count() -> int:
    """Threads for one job: `OMP_NUM_THREADS`, or the cores that this process may use."""
    if (text := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(text) > 0:
        return int(text)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
