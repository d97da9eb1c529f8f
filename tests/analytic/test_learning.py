"""Learning, choosing and predicting, on tables as awkward as users' can be."""

import tracemalloc
from dataclasses import replace

import brute
import numpy as np
import pytest
import scipy.optimize
import simulate
from numpy.testing import assert_allclose
from scipy import stats

import gaugewise as gw
from gaugewise.analytic import routes
from gaugewise.analytic.partition import similar_blocks
from gaugewise.analytic.solvers import grid, pick_solver


def mutants(length=12, n=900, seed=0, letters="dna"):
    """Single and double mutants of an all-first-letter reference, with a saturating function."""
    space, rng = gw.Space.of(letters, length), np.random.default_rng(seed)
    codes = np.zeros((n, length), np.int16)
    for _ in range(2):
        codes[np.arange(n), rng.integers(length, size=n)] = rng.integers(1, space.width, n)
    effects = -np.abs(rng.normal(size=(length, space.width))) * (np.arange(space.width) > 0)
    y = np.tanh(1 + effects[np.arange(length), codes].sum(axis=1)) + 0.05 * rng.normal(size=n)
    return gw.Measurements.from_codes(space, codes, y)


def test_fixed_hyperparameters_mean_exactly_that_model():
    data, _ = simulate.table(n=40)
    fit = gw.fit(data, "geometric", {"beta": 0.6, "variance": 1, "noise_var": 0.1, "mean": 0})
    distance = (data.codes[:, None] != data.codes).sum(axis=2)
    covariance = 0.6**distance + 0.1 * np.eye(len(data))
    assert fit.log_evidence == pytest.approx(
        stats.multivariate_normal.logpdf(data.y, cov=covariance)
    )


def test_learning_finds_the_maximum_that_a_generic_optimiser_finds():
    data, _ = simulate.table(gw.Space.of("dna", 4), 300)
    distance = (data.codes[:, None] != data.codes).sum(axis=2)

    def loss(x):
        variance, beta, noise = np.exp(x)
        covariance = variance * beta**distance + noise * np.eye(len(data))
        return -stats.multivariate_normal.logpdf(
            data.y, cov=stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        )

    best = scipy.optimize.minimize(loss, [0, -0.4, -2], bounds=[(-3, 3), (-3, -0.01), (-5, 1)])
    assert gw.fit(data, "geometric", {"mean": 0}).log_evidence > -best.fun - 0.2


@pytest.mark.parametrize("solver", ["grid", "near-reference", "blocked"])
def test_every_solver_learns_what_the_dense_one_does(solver, monkeypatch):
    monkeypatch.setattr(routes, "FINAL_BLOCK", 150)
    data = (
        mutants(6, 500)
        if solver == "near-reference"
        else simulate.table(gw.Space.of("dna", 5), 700)[0]
    )
    dense, other = (gw.fit(data, "connectedness", solver=name) for name in ("dense", solver))
    assert other.solver_type.name == solver
    start = gw.fit(
        data, "connectedness", {"z": 0.3, "variance": 1, "noise_var": 0.3}, solver="dense"
    )
    reached = gw.fit(data, other.prior, solver="dense").log_evidence
    # Eight hyperparameters estimated twice as noisily would cost about four units.
    assert reached > dense.log_evidence - 4 > start.log_evidence


def test_the_solver_is_picked_from_the_data():
    rng = np.random.default_rng(0)

    def picked(space, codes, kernel=None):
        return pick_solver(
            kernel or gw.ProductKernel.geometric(space, 0.5), np.unique(codes, axis=0)
        ).name

    protein, long = gw.Space.of("protein", 4), gw.Space.of("dna", 50)
    scattered = rng.integers(4, size=(12_000, 50)).astype(np.int16)
    assert picked(long, scattered[:500]) == "dense"
    assert picked(long, scattered) == "blocked"
    assert (
        picked(long, scattered, gw.GradedKernel.variance_components(long, [1, 1])) == "weight-space"
    )
    assert picked(protein, protein.all_codes()[::2]) == "grid"
    doubles = mutants(20, 30_000, letters="protein")
    assert picked(doubles.space, doubles.codes) == "near-reference"


def test_the_grid_solvers_sampled_sds_are_within_their_stated_error():
    space, rng = gw.Space.of("dna", 7), np.random.default_rng(0)
    codes = space.all_codes()[rng.permutation(space.n_sequences)]
    data = gw.Measurements.from_codes(
        space, codes[:2500], rng.normal(size=2500), rng.uniform(0, 1, 2500)
    )
    prior = gw.Prior(gw.ProductKernel.geometric(space, 0.7), 0.05, 0.2, 0.0, 4.0)
    exact, sampled = (
        gw.fit(data, prior, solver=s).predict_codes(codes[2000:3000]) for s in ("dense", "grid")
    )
    assert np.abs((sampled["mean"] - exact["mean"]) / exact["sd"]).max() < 0.001
    z = (sampled["sd"] - exact["sd"]) / sampled["sd_error"]
    assert np.abs(z).max() < 4.5
    assert 0.85 < z.std() < 1.15
    assert np.median(np.abs(sampled["sd"] / exact["sd"] - 1)) < 0.03
    few = gw.fit(data, prior, solver="grid").predict_codes(codes[2490:2510])
    assert_allclose(few["sd"], exact["sd"][490:510], rtol=1e-4)


def test_a_solve_that_cannot_converge_stops_with_the_cause(monkeypatch):
    monkeypatch.setattr(grid, "MAX_STEPS", 3)
    data, _ = simulate.table(n=30)
    fit = gw.fit(data, gw.Prior(gw.ProductKernel.geometric(data.space, 0.7), 1e-6), solver="grid")
    with pytest.raises(gw.ConvergenceError, match="noise variance is too small"):
        fit.weights()


def test_misleading_variances_are_dropped_and_honest_ones_used():
    data, truth = simulate.table(gw.Space.of("dna", 5), 400)
    rng = np.random.default_rng(1)
    variances = rng.choice([0.01, 4.0], len(data))
    honest = data.with_values(rng.normal(truth, np.sqrt(variances)), variances)
    assert gw.fit(honest, "geometric").prior.y_var_scale == pytest.approx(1, abs=0.3)
    y = np.exp(1.5 * data.y)
    assert gw.fit(data.with_values(y, 0.01 * y**2), "geometric").prior.y_var_scale == 0


def test_shared_letters_predict_letters_that_a_site_never_showed():
    space, rng = gw.Space.of("protein", 3), np.random.default_rng(0)
    hidden = np.cos(np.arange(20.0) * 2.3)  # Unrelated to the chemistry that learning starts from.
    codes = rng.integers(20, size=(900, 3)).astype(np.int16)
    y = hidden[codes] @ [1.0, -1.0, 0.8] + 0.1 * rng.normal(size=900)
    unseen = np.isin(codes[:, 0], [1, 4, 8, 12])
    data = gw.Measurements.from_codes(space, codes, y)
    errors = {
        name: np.mean(
            (gw.fit(data.take(~unseen), name).predict_codes(codes[unseen])["mean"] - y[unseen]) ** 2
        )
        for name in ("jenga", "shared-letters")
    }
    assert errors["shared-letters"] < errors["jenga"] / 2


def test_blocks_are_even_and_hold_relatives_together():
    rng = np.random.default_rng(0)
    family = rng.integers(4, size=400)
    codes = np.where(rng.random((400, 30)) < 0.1, 0, rng.integers(4, size=(4, 30))[family]).astype(
        np.int16
    )
    block = similar_blocks(codes, 4, 100)
    assert np.bincount(block).tolist() == [100] * 4
    assert np.mean([np.bincount(family[block == b]).max() for b in range(4)]) > 80


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_the_units_of_y_do_not_matter(scale):
    data, _ = simulate.table(n=120, reported=True)
    plain = gw.fit(data).weights()
    scaled = gw.fit(data.with_values(scale * data.y, scale**2 * data.y_var)).weights()
    assert_allclose(scaled[["mean", "sd"]] / scale, plain[["mean", "sd"]], atol=1e-4)


def test_the_order_of_the_rows_does_not_matter():
    data, _ = simulate.table(gw.Space.of("dna", 4), 200, reported=True)
    shuffled = data.take(np.random.default_rng(0).permutation(200))
    assert_allclose(gw.fit(shuffled).weights()["mean"], gw.fit(data).weights()["mean"], atol=1e-6)


def test_zero_variances_with_repeats_that_differ():
    data, truth = simulate.table(n=200)
    fit = gw.fit(data.with_values(data.y, np.zeros(len(data))))
    assert fit.prior.noise_var == pytest.approx(0.09, rel=0.4)
    assert np.sqrt(np.mean((fit.predict(data)["mean"] - truth) ** 2)) < 0.25
    with pytest.raises(gw.InputError, match="no noise at all"):
        gw.fit(data.with_values(data.y, np.zeros(len(data))), fix={"noise_var": 0})


@pytest.mark.parametrize("solver", ["auto", "grid"])
def test_noiseless_data_are_interpolated(solver):
    data, effects = simulate.additive(5, 400, noise=0.0)
    weights = gw.fit(data, solver=solver).weights("zero-sum", 1)
    assert_allclose(weights["mean"][1:], effects.ravel(), atol=5e-3)


def test_a_constant_site_has_zero_weights_and_an_unseen_letter_a_wide_interval():
    data, _ = simulate.table(gw.Space(["ACGT", "A", "ACG"]), 60)
    fit = gw.fit(gw.Measurements.from_sequences(data.sequences, data.y))
    weights = fit.weights("zero-sum", 1).set_index("feature")
    assert weights.loc["2=A", ["mean", "sd"]].tolist() == [0, 0]
    assert "3=T" not in weights.index
    seen, unseen = fit.predict(["AAG", "AAT"])["sd"]
    assert unseen > 2 * seen


def test_intervals_from_20_rows_cover_the_truth():
    covered = []
    for seed in range(25):
        data, _ = simulate.table(n=60, seed=seed)
        predicted = gw.fit(data.take(slice(20))).predict(data.take(slice(20, None)))
        covered.append(
            np.mean(np.abs(predicted["mean"] - data.y[20:]) < 1.96 * predicted["sd_observed"])
        )
    assert np.mean(covered) > 0.85


@pytest.mark.parametrize(
    ("sequences", "y", "options", "message"),
    [
        (["AA", "AC", "CA", "CC", "AG"], [2.0] * 5, {}, "y is constant"),
        (["AA", "AC", "CA", "CC"], [1, 2, 3, 4], {}, "too small"),
        (["AA", "AC"] * 3, range(6), {"kernel": "matern"}, "Unknown kernel 'matern'"),
        (
            ["AA", "AC"] * 3,
            range(6),
            {"kernel": "geometric", "fix": {"beta": 1.5}},
            "beta must lie",
        ),
        (["AA", "AC"] * 3, range(6), {"kernel": "connectedness", "fix": {"z": -0.5}}, "z must lie"),
        (
            ["AA", "AC"] * 3,
            range(6),
            {"kernel": "jenga", "fix": {"beta": 0.5}},
            "Cannot fix 'beta'",
        ),
        (
            ["AA", "AC"] * 3,
            range(6),
            {"fix": {"noise_var": -1}},
            "noise_var must be finite and not",
        ),
        (["AA", "AC"] * 3, range(6), {"solver": "sparse"}, "Unknown solver"),
    ],
)
def test_what_cannot_be_fitted_is_named(sequences, y, options, message):
    with pytest.raises(gw.InputError, match=message):
        gw.fit(gw.Measurements.from_sequences(sequences, list(y)), **options)


def test_long_sequences_need_no_array_over_the_space():
    data, effects = simulate.additive(100, 500)
    prior = gw.Prior(gw.ProductKernel.geometric(data.space, 0.999, 10.0), 0.09)
    tracemalloc.start()
    weights = gw.fit(data, prior).weights("zero-sum", 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(weights) == 1 + 400 + 4950 * 16
    assert peak < 500e6
    assert np.corrcoef(weights["mean"][1:401], effects.ravel())[0, 1] > 0.8


@pytest.mark.parametrize("method", ["leave-one-out", "folds", "refit"])
def test_cross_validation_keeps_repeats_together(method):
    space, rng = gw.Space.of("dna", 8), np.random.default_rng(0)
    codes = np.repeat(rng.integers(4, size=(80, 8)), 3, axis=0).astype(np.int16)
    y = np.repeat(rng.normal(size=80), 3) + 0.01 * rng.normal(size=240)
    result = gw.cross_validate(
        gw.fit(gw.Measurements.from_codes(space, codes, y), "geometric"), method
    )
    assert result.scores["r2"] < 0.2  # A repeat left in would give nearly 1.
    assert result.table["sequence"].tolist() == space.decode(codes)


def test_cross_validation_scores_equal_those_of_separate_fits():
    data, _ = simulate.table(n=60, reported=True)
    fit = gw.fit(data, "geometric")
    matrix, cells = fit.prior.kernel.dense(), data.codes @ [16, 4, 1]
    mean, sd = np.zeros(60), np.zeros(60)
    for row, cell in enumerate(cells):
        centre, covariance, _ = brute.posterior(
            matrix, cells[cells != cell], data.take(cells != cell), fit.prior
        )
        mean[row], sd[row] = (
            centre[cell],
            np.sqrt(covariance[cell, cell] + fit.prior.noise(data)[row]),
        )
    for result in (gw.cross_validate(fit, "leave-one-out"), gw.cross_validate(fit, "folds", 100)):
        assert result.scores["r2"] == pytest.approx(
            1 - np.mean((data.y - mean) ** 2) / data.y.var()
        )
        assert result.scores["log_predictive_density"] == pytest.approx(
            stats.norm.logpdf(data.y, mean, sd).mean()
        )
        assert result.scores["coverage"] == np.mean(np.abs(data.y - mean) < 1.96 * sd)


def test_sensitivities_find_the_site_that_changes_everything():
    space, rng = gw.Space.of("dna", 4), np.random.default_rng(0)
    covariance = gw.ProductKernel.connectedness(space, [0.95, 0.1, 0.95, 0.95]).dense()
    y = np.linalg.cholesky(covariance + 0.001 * np.eye(256)) @ rng.normal(size=256)
    data = gw.Measurements.from_codes(space, space.all_codes(), y)
    table = gw.sensitivities(gw.fit(data, "jenga")).groupby("position")["site_sensitivity"].first()
    assert table[2] > 0.5 > 0.2 > table.drop(2).max()
    exact = gw.sensitivities(gw.fit(data, "connectedness", {"z": [0.9, 0.2, 0.5, 0.6]}))
    assert_allclose(exact["letter_sensitivity"], np.repeat([0.1, 0.8, 0.5, 0.4], 4))


@pytest.mark.parametrize("minimise", [False, True])
@pytest.mark.parametrize("by", ["mean", "upper", "chance"])
def test_ranking_equals_dense_algebra(by, minimise):
    data, _ = simulate.table(n=50)
    fit = gw.fit(replace(data, wild_type=data.codes[0]), "geometric")
    cells, sign = data.codes @ [16, 4, 1], -1 if minimise else 1
    mean, covariance, _ = brute.posterior(fit.prior.kernel.dense(), cells, data, fit.prior)
    new, own, reference = np.setdiff1d(range(64), cells), np.diag(covariance), cells[0]
    apart = np.sqrt(own[new] + own[reference] - 2 * covariance[new, reference])
    score = {
        "mean": sign * mean[new],
        "upper": sign * mean[new] + 1.959964 * np.sqrt(own[new]),
        "chance": stats.norm.cdf(sign * (mean[new] - mean[reference]) / apart),
    }[by]
    table = gw.rank(fit, by=by, top=5, minimise=minimise)
    assert table["sequence"].tolist() == fit.space.decode(
        fit.space.all_codes()[new[np.argsort(-score)[:5]]]
    )
    if by == "chance":
        assert_allclose(table["chance"], np.sort(score)[::-1][:5])


def test_ranking_in_a_large_space_proposes_new_neighbours_of_the_best():
    data, _ = simulate.additive(30, 200)
    table = gw.rank(gw.fit(data, "additive"), top=10)
    distances = (data.space.encode(table["sequence"])[:, None] != data.codes).sum(axis=2)
    assert (distances.min(axis=1) == 1).all()
    assert table["mean"].min() > np.quantile(data.y, 0.95)
