"""The blocked solver against the dense one: on workers, with little memory, in single precision."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import gaugewise as gw
from gaugewise.analytic.solvers import blocked
from gaugewise.analytic.solvers.preconditioners import PivotedCholesky
from gaugewise.cli import main
from gaugewise.core.executor import Workers

SPACE = gw.Space(["ACGT"] * 8)


def fits(n, noise_var=0.1, beta=0.6):
    """The same posterior by the dense and the blocked solver, and sequences to ask about."""
    rng = np.random.default_rng(0)
    codes = rng.permutation(SPACE.all_codes())[: n + 12]
    y = rng.normal(size=(8, 4))[np.arange(8), codes[:n]].sum(axis=1) / 3 + rng.normal(0, 0.3, n)
    data = gw.Measurements.from_codes(SPACE, codes[:n], y, noise_var * rng.exponential(size=n))
    kernel = gw.ProductKernel.geometric(SPACE, beta)
    prior = gw.Prior(kernel, noise_var=noise_var, y_var_scale=1.0, mean=0.5, mean_var=4.0)
    dense, tested = (gw.GaussianProcess(data, prior, solver) for solver in ("dense", "blocked"))
    return dense, tested, codes[n - 12 :]


def answers(fit, codes):
    tables = [fit.predict_codes(codes), fit.weights(gw.Gauge.zero_sum(), 1)]
    return pd.concat([table[["mean", "sd"]] for table in tables])


def assert_as_stated(found, expected):
    assert (np.abs(found["mean"] - expected["mean"]) <= 1e-3 * expected["sd"]).all()
    assert_allclose(found["sd"], expected["sd"], rtol=1e-3)


@pytest.fixture
def tasks(monkeypatch):
    """The tasks that reach workers."""
    sent, stream = [], Workers.stream

    def counted(self, function, items):
        sent.extend(items := list(items))
        return stream(self, function, items)

    monkeypatch.setattr(Workers, "stream", counted)
    return sent


@pytest.mark.parametrize(("n", "noise_var"), [(500, 0.1), (500, 1e-4), (2100, 0.1)])
def test_the_pivoted_path_equals_dense(monkeypatch, n, noise_var):
    dense, tested, codes = fits(n, noise_var)
    expected, rows = answers(dense, codes), gw.Rows.sequences(SPACE, codes[10:14])
    covariance = dense.covariance(rows)
    monkeypatch.setenv("GAUGEWISE_MEMORY_GB", str(4 * n**2 / 1e9))
    assert_as_stated(answers(tested, codes), expected)
    assert isinstance(tested.conditioned.solver._preconditioner, PivotedCholesky)
    assert_allclose(tested.covariance(rows), covariance, atol=1e-3 * covariance.diagonal().min())


@pytest.mark.parametrize(
    ("noise_var", "beta", "dtype"),
    [(0.1, 0.6, np.float32), (1e-5, 0.6, np.float64), (1e-4, 0.95, np.float64)],
)
def test_single_precision_equals_dense_or_gives_way_to_double(noise_var, beta, dtype):
    dense, tested, codes = fits(2100, noise_var, beta)
    assert_as_stated(answers(tested, codes), answers(dense, codes))
    assert tested.conditioned.solver._preconditioner.dtype is dtype
    fresh = fits(2100, noise_var, beta)[1]
    assert_as_stated(*(gw.cross_validate(fit, "leave-one-out").table for fit in (fresh, dense)))


def test_a_small_table_with_little_noise_is_solved():
    dense, tested, codes = fits(500, 1e-6, 0.97)
    assert_as_stated(answers(tested, codes), answers(dense, codes))


def test_local_workers_equal_dense(monkeypatch, tasks):
    dense, tested, codes = fits(500)
    expected = answers(dense, codes)
    with gw.batch.workers(2):
        monkeypatch.setattr(blocked, "TILE", 64)
        monkeypatch.setenv("GAUGEWISE_MEMORY_GB", "0.001")
        assert_as_stated(answers(tested, codes), expected)
    assert isinstance(tested.conditioned.solver._preconditioner, PivotedCholesky)
    assert len(tasks) > 100


@pytest.mark.slow
def test_predict_and_weights_on_dask_equal_dense(tmp_path, cluster, tasks):
    dense, tested, codes = fits(2100)
    gw.save(tested, path := tmp_path / "fit.nc")
    (asked := tmp_path / "asked.txt").write_text("\n".join(SPACE.decode(codes)))
    tables = []
    for command in (
        ["predict", path, asked],
        ["weights", path, "--gauge=zero-sum", "--max-order=1"],
    ):
        tasks.clear()
        flags = ["--scheduler", cluster, "--out", tmp_path / "out.csv"]
        result = CliRunner().invoke(main, list(map(str, command + flags)))
        assert result.exit_code == 0, result.output
        assert tasks
        tables.append(pd.read_csv(tmp_path / "out.csv"))
    assert_as_stated(pd.concat(tables), answers(dense, codes))


def test_a_solve_that_cannot_converge_stops_with_the_cause(monkeypatch):
    _, tested, codes = fits(300, 1e-13, 0.999)
    monkeypatch.setenv("GAUGEWISE_MEMORY_GB", "0.0005")
    with pytest.raises(gw.ConvergenceError, match=r"noise variance is too small.*memory budget"):
        tested.predict_codes(codes)
