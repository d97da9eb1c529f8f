"""Real worker processes, local and on Dask: their numbers, their limits and their deaths."""

import os
import signal
import sys

import loky
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import gaugewise as gw
from gaugewise.batch.jobs import Job
from gaugewise.batch.running import run
from gaugewise.cli import main
from gaugewise.core.limits import memory_budget, require_memory, thread_count


@pytest.fixture(params=["local", "dask"])
def placing(request):
    is_local = request.param == "local"
    return {"workers": 2} if is_local else {"scheduler": request.getfixturevalue("cluster")}


def test_two_workers_give_the_numbers_of_a_serial_run(table, tmp_path, placing):
    files = [table(f"t{seed}.csv", seed) for seed in range(3)]
    summary = gw.batch.fit(files, tmp_path / "out", kernel="geometric", **placing)
    assert list(summary["status"]) == ["done"] * 3, list(summary["error"])
    for path in files:
        serial = gw.fit(gw.read_measurements(path), "geometric").weights()
        batched = gw.load(tmp_path / f"out/{path.stem}.nc").weights()
        assert_allclose(batched[["mean", "sd"]], serial[["mean", "sd"]], atol=1e-8, rtol=0)


@pytest.mark.slow
def test_cross_validation_on_workers_equals_serial(table, tmp_path, placing):
    fit, out = gw.fit(gw.read_measurements(table("t.csv")), "geometric"), tmp_path / "held.csv"
    gw.save(fit, tmp_path / "t.nc")
    flags = [f"--{name}={value}" for name, value in placing.items()]
    command = ["cross-validate", str(tmp_path / "t.nc"), "--method=refit", f"--out={out}", *flags]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 0, result.output
    serial = gw.cross_validate(fit, "refit").table
    assert_allclose(pd.read_csv(out)[["mean", "sd"]], serial[["mean", "sd"]], atol=1e-8, rtol=0)


def mortal_job():
    def write(source, target):  # Nested, so that it travels by value.
        target.write_text("half")
        marker = source.with_suffix(".died")
        if source.stem == "always" or (source.stem == "once" and not marker.exists()):
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        target.write_bytes(source.read_bytes())
        return []

    return Job(write, ".csv", {})


@pytest.mark.parametrize("killer", ["once", pytest.param("always", marks=pytest.mark.slow)])
def test_a_killed_worker_does_not_stop_the_batch(table, tmp_path, placing, killer):
    files = [table(f"{name}.csv", seed) for seed, name in enumerate(["a", killer, "b", "c"])]
    summary = run(mortal_job(), files, tmp_path / "out", **placing)
    assert (tmp_path / f"{killer}.died").exists()
    for path, row in zip(files, summary.itertuples(), strict=True):
        output = tmp_path / "out" / path.name
        if path.stem == "always":
            assert (row.status, output.exists()) == ("failed", False)
            assert "worker died" in row.error
        else:
            assert (row.status, output.read_bytes()) == ("done", path.read_bytes())


def test_workers_share_the_cores_and_the_budget(placing, monkeypatch):
    def limits():
        import scipy.linalg  # noqa: F401
        from threadpoolctl import threadpool_info

        blas = max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return thread_count(), blas, memory_budget()

    monkeypatch.setenv("GAUGEWISE_MEMORY_GB", "4")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with gw.batch.workers(placing.get("workers"), scheduler=placing.get("scheduler")) as pool:
        threads, blas, budget = pool.submit(limits).result()
    assert max(threads, blas) <= max(1, loky.cpu_count() // 2)
    assert budget == 2 * 10**9


def test_a_job_too_large_for_its_share_gets_the_whole_budget(table, tmp_path, monkeypatch):
    def write(source, target):
        require_memory(int(source.stem) * 10**9, "This job", "")
        target.write_text(str(memory_budget() // 10**9))
        return []

    monkeypatch.setenv("GAUGEWISE_MEMORY_GB", "4")
    files = [table(f"{gigabytes}.csv") for gigabytes in (1, 3, 5)]
    summary = run(Job(write, ".txt", {}), files, tmp_path / "out", workers=2)
    assert list(summary["status"]) == ["done", "done", "failed"]
    assert [(tmp_path / f"out/{name}.txt").read_text() for name in "13"] == ["2", "4"]


def test_a_task_that_cannot_be_loaded_names_the_cause_and_spares_the_next():
    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

    with gw.batch.workers(1) as pool:
        with pytest.raises(gw.batch.WorkerError, match="no number"):
            pool.submit(str, Unloadable()).result()
        assert pool.submit(abs, -1).result() == 1


def test_a_fit_is_saved_while_a_dask_client_is_the_default(table, tmp_path, cluster):
    from distributed import Client

    fit = gw.fit(gw.read_measurements(table("t.csv")), "geometric")
    with Client(cluster):
        gw.save(fit, tmp_path / "t.nc")
        assert gw.load(tmp_path / "t.nc").weights().equals(fit.weights())


def test_an_unknown_model_is_refused_once_and_not_for_each_file(table, tmp_path):
    with pytest.raises(gw.InputError, match="Unknown model 'poisson'"):
        gw.batch.fit([table("t.csv")], tmp_path / "out", model="poisson")


def test_only_a_scheduler_needs_dask(table, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "gaugewise.batch.cluster", raising=False)
    with gw.batch.workers(1) as pool:
        assert pool.submit(abs, -1).result() == 1
    with pytest.raises(gw.InputError, match=r"gaugewise\[dask\]"):
        gw.batch.fit(table("a.csv"), tmp_path / "out", scheduler="unused")


@pytest.mark.slow
def test_a_lost_scheduler_fails_the_task_and_does_not_hang():
    import dask
    from distributed import LocalCluster

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        LocalCluster(n_workers=0, **options) as cluster,
        gw.batch.workers(scheduler=cluster.scheduler_address) as pool,
    ):
        future = pool.submit(abs, -1)
        cluster.close()
        with pytest.raises(gw.batch.WorkerError, match="lost"):
            future.result(60)
