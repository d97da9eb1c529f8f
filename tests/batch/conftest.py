import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table(tmp_path):
    """Writes a small table of additive scores with noise, which differs with the seed."""

    def write(name, seed=0, rows=40):
        rng = np.random.default_rng(seed)
        codes = rng.integers(4, size=(rows, 4))
        y = rng.normal(size=(4, 4))[np.arange(4), codes].sum(axis=1) + rng.normal(0, 0.3, rows)
        sequences = ["".join(row) for row in np.array(list("ACGT"))[codes]]
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"sequence": sequences, "y": y}).to_csv(path, index=False)
        return path

    return write


@pytest.fixture(scope="package")
def cluster():
    """Two single-threaded worker processes on loopback, which are restarted when they die."""
    import dask
    from distributed import LocalCluster

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit="4GB",
        ) as started,
    ):
        yield started.scheduler_address
