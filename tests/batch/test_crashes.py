"""Killed runs, interrupts and full disks leave every output whole."""

import io
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest

import gaugewise as gw

COMMAND = [sys.executable, "-c", "from gaugewise.cli import main; main()"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("kill", "number"),
    [
        (os.killpg, signal.SIGKILL),
        pytest.param(os.kill, signal.SIGKILL, marks=pytest.mark.slow),
        pytest.param(os.killpg, signal.SIGINT, marks=pytest.mark.slow),
    ],
    ids=["all killed", "parent killed", "interrupted"],
)
def test_a_rerun_completes_a_killed_run(table, tmp_path, kill, number):
    files, out = [table(f"t{seed}.csv", seed) for seed in range(10)], tmp_path / "out"
    command = [*COMMAND, "batch", "fit", *files, "--out", out, "--workers=2", "--kernel=geometric"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # Background jobs ignore it.
    with subprocess.Popen(
        command, start_new_session=True, stderr=subprocess.PIPE, preexec_fn=heed
    ) as started:
        try:
            wait_for(lambda: any(out.glob("*.nc")) or started.poll() is not None)
            assert started.poll() is None, started.stderr.read()
            children = psutil.Process(started.pid).children(recursive=True)
        finally:
            if started.poll() is None:
                kill(started.pid, number)
        errors = started.communicate()[1].decode()
    wait_for(lambda: all(map(has_ended, children)))
    if number == signal.SIGINT:
        assert (started.returncode, errors.strip()) == (130, "Interrupted.")
    assert (out / ".gaugewise/scratch").exists() == (number == signal.SIGKILL)
    finished = [gw.load(path) for path in out.glob("*.nc")]
    assert 0 < len(finished) < len(files)
    assert "pending" in set(pd.read_csv(out / "summary.csv")["status"])

    statuses = list(gw.batch.fit(files, out, kernel="geometric", workers=1)["status"])
    assert sorted(statuses) == ["done"] * (10 - len(finished)) + ["skipped"] * len(finished)
    for path in files:
        assert gw.load(out / f"{path.stem}.nc").data.y == pytest.approx(pd.read_csv(path)["y"])
    assert len(list(out.iterdir())) == len(files) + 2
    assert not (out / ".gaugewise/scratch").exists()


@pytest.mark.parametrize("batch", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_full_disk_leaves_the_earlier_fit_whole(table, tmp_path, batch):
    data, target = table("t.csv"), tmp_path / "out/t.nc"
    if batch:
        gw.batch.fit(data, target.parent, kernel="geometric")
    else:
        target.parent.mkdir()
        gw.save(gw.fit(gw.read_measurements(data), "geometric"), target)
    earlier, listing = target.read_bytes(), sorted(target.parent.iterdir())
    table("t.csv", 1)
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, [{len(earlier) // 2}] * 2)"
    arguments = ["batch", "fit", "--out", target.parent] if batch else ["fit", "--out", target]
    command = [sys.executable, "-B", "-c", f"{limit}; {COMMAND[-1]}", *arguments]
    result = subprocess.run([*command, data, "--kernel=geometric"], capture_output=True, text=True)
    assert result.returncode == (1 if batch else 2)
    assert "File too large" in result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    assert (target.read_bytes(), sorted(target.parent.iterdir())) == (earlier, listing)


def test_an_interrupt_during_a_save_leaves_the_earlier_fit_whole(table, tmp_path, monkeypatch):
    fits = [gw.fit(gw.read_measurements(table("t.csv", seed)), "geometric") for seed in (0, 1)]
    gw.save(fits[0], target := tmp_path / "t.nc")
    earlier = target.read_bytes()

    class Interrupted(io.FileIO):
        def write(self, content):
            super().write(content[: len(content) // 2])
            raise KeyboardInterrupt

    def opened(path, mode="r", *, usual=Path.open, **options):
        return Interrupted(path, mode) if mode == "wb" else usual(path, mode, **options)

    monkeypatch.setattr(Path, "open", opened)
    with pytest.raises(KeyboardInterrupt):
        gw.save(fits[1], target)
    assert target.read_bytes() == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.csv", "t.nc"]
