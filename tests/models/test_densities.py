"""Likelihoods, curves and model graphs against SciPy and dense algebra. Nothing is sampled."""

import brute
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import simulate
from autograd import elementwise_grad
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import gaugewise as gw
from gaugewise.core.basis import Basis
from gaugewise.core.likelihoods import LIKELIHOODS, Censored, Observed
from gaugewise.models import linear
from gaugewise.models.description import description_of
from gaugewise.models.likelihoods import observe

VALUES = {
    "noise_var": 0.2,
    "y_var_scale": 0.5,
    "nu": 5.0,
    "concentration": 12.0,
    "dispersion": 0.15,
    "gaps": np.array([1.3, 0.6]),
}


def scipy_log_density(name, eta, observed):
    y, exposure = observed.outcome, observed.exposure
    sd = np.sqrt(0.2 + 0.5 * exposure)
    if name == "gaussian":
        return stats.norm.logpdf(y, eta, sd)
    if name == "student-t":
        return stats.t.logpdf(y, 5, eta, sd)
    if name == "censored":
        ends = [stats.norm.logcdf(y, eta, sd), stats.norm.logsf(y, eta, sd)]
        return np.select([y <= -0.8, y >= 1.2], ends, stats.norm.logpdf(y, eta, sd))
    if name == "bernoulli":
        return stats.bernoulli.logpmf(y, expit(eta))
    if name == "binomial":
        return stats.binom.logpmf(y, exposure, expit(eta))
    if name == "beta-binomial":
        return stats.betabinom.logpmf(y, exposure, 12 * expit(eta), 12 * expit(-eta))
    if name == "negative-binomial":
        mean, shape = (exposure + 0.5) * np.exp(eta), 1 / (0.15 + 1 / (exposure + 0.5))
        return stats.nbinom.logpmf(y, shape, shape / (shape + mean))
    cuts = np.r_[-np.inf, np.array([0, 1.3, 1.9]) - 3.2 / 3, np.inf]
    return stats.multinomial.logpmf(y, exposure, np.diff(stats.logistic.cdf(cuts - eta[:, None])))


def case(name):
    data, latent = simulate.table(n=40)
    data = simulate.assay(name, data, latent - 1, rng := np.random.default_rng(1))
    data = data.with_values(data.y, rng.uniform(0, 0.4, len(data)))
    likelihood = Censored(-0.8, 1.2) if name == "censored" else LIKELIHOODS[name]()
    return likelihood, data, latent - 1


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_log_density_matches_scipy(name):
    likelihood, data, eta = case(name)
    observed = likelihood.read(data)
    expected = scipy_log_density(name, eta, observed)
    assert_allclose(likelihood.log_density(eta, VALUES, observed), expected, atol=1e-10)
    with pm.Model(coords={"row": range(len(data))}) as model:
        observe(likelihood, pt.constant(eta), VALUES, observed)
    assert_allclose(model.logp(sum=False)[0].eval(mode="FAST_COMPILE"), expected, atol=1e-8)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_draws_have_the_densitys_score_and_information(name):
    likelihood, data, eta = case(name)
    count, exposure = 40_000, likelihood.read(data).exposure[:4]
    etas, exposures = np.repeat(eta[:4], count), np.repeat(exposure, count)
    drawn = Observed(likelihood.draw(etas, VALUES, exposures, np.random.default_rng(2)), exposures)
    score = elementwise_grad(likelihood.log_density)(etas, VALUES, drawn).reshape(4, count)
    assert np.abs(score.mean(axis=1) / score.std(axis=1)).max() < 4 / np.sqrt(count)
    wrong = elementwise_grad(likelihood.log_density)(etas + 0.1, VALUES, drawn).reshape(4, count)
    assert np.abs(wrong.mean(axis=1) / wrong.std(axis=1)).max() > 4 / np.sqrt(count)
    if name != "beta-binomial":  # Its information is that of the matching quasi-likelihood.
        error = np.square(score).std(axis=1) / np.sqrt(count)
        information = likelihood.information(eta[:4], VALUES, exposure)
        assert np.abs((np.square(score).mean(axis=1) - information) / error).max() < 4


def test_censored_moments_match_quadrature():
    likelihood, data, _ = case("censored")
    eta = np.array([-40.0, -1.5, 0.1, 1.3, 40.0])
    mean, variance = likelihood.moments(eta, VALUES, np.zeros(5), data)
    values = np.clip(
        stats.norm.ppf((np.arange(10**5) + 0.5) / 10**5)[:, None] * 0.2**0.5 + eta, -0.8, 1.2
    )
    assert_allclose([mean, variance], [values.mean(axis=0), values.var(axis=0)], atol=1e-5)


def test_the_spline_has_its_slopes_at_the_knots_and_is_linear_outside():
    slopes = np.random.default_rng(0).uniform(0.1, 3, 9)
    x = np.linspace(-6, 6, 1201)
    curve = gw.curves.Spline()(x, {"level": 2.0, "slopes": slopes}, np)
    middles = (x[1:] + x[:-1]) / 2
    assert_allclose(
        np.diff(curve) / 0.01, np.interp(middles, np.linspace(-3, 3, 9), slopes), atol=1e-9
    )
    assert curve[600] == pytest.approx(2.0)


@pytest.mark.parametrize("name", ["additive", "pairwise", "neighbour", "gnk", "product"])
@pytest.mark.parametrize("near_reference", [False, True])
def test_the_graph_without_a_design_matrix_has_the_kernels_covariance(
    name, near_reference, monkeypatch
):
    monkeypatch.setattr(linear, "_SMALL_DESIGN", 0)
    space = gw.Space(["ABC", "01", "WXYZ", "PQ"])
    kernel, matrix = brute.kernel_and_matrix(name, space, np.random.default_rng(0))
    codes = space.all_codes()
    kept = (codes[:, 2] != 1) & ((codes != 0).sum(axis=1) <= (1 if near_reference else 4))
    letters = np.array([np.isin(range(4), column) for column in codes[kept].T])
    basis, z = Basis.of(kernel, letters), pt.vector()
    with pm.Model():
        graph = linear.at_sequences(basis, space, z, codes[kept])
    root = np.array([graph.eval({z: unit}, mode="FAST_COMPILE") for unit in np.eye(basis.size)])
    assert_allclose(root.T @ root, matrix[np.ix_(kept, kept)], atol=1e-10)


@pytest.mark.parametrize("family", ["general", "variance-components", "pairwise", "additive+jenga"])
def test_the_prior_under_sampled_hyperparameters_is_the_familys(family):
    """Whatever the sampler's coordinates, the latent must be N(mean, K(hyperparameters))."""
    space = gw.Space(["ABC", "01", "WXY"])
    data = gw.Measurements.from_codes(space, space.all_codes(), np.arange(18.0) % 5)
    model = gw.models.regression(data, family)
    rng = np.random.default_rng(0)
    point = {n: value + rng.normal(size=value.shape) for n, value in model.initial_point().items()}
    description = description_of(model)
    names = [name for name in description.sampled if name != "noise_var"]
    normals = [rv for rv in model.free_RVs if rv.name.startswith(("coefficients", "mean"))]
    outputs = model.replace_rvs_by_values([model[name] for name in ["latent", *names]])
    evaluate = model.compile_fn(
        [model.logp(normals), *outputs],
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode="FAST_COMPILE",
    )
    sizes = [point[rv.name].size for rv in normals]

    def at(u):
        parts = zip(normals, np.split(u, np.cumsum(sizes)[:-1]), strict=True)
        return evaluate(point | {rv.name: part.reshape(point[rv.name].shape) for rv, part in parts})

    # The log density is quadratic and the latent linear, so differences give both exactly.
    units = np.eye(sum(sizes))
    base, origin, *values = at(0 * units[0])
    up, down = (np.array([at(sign * u)[0] for u in units]) for sign in (1, -1))
    both = np.array([[at(u + v)[0] for u in units] for v in units])
    covariance = np.linalg.inv(up[:, None] + up - base - both)
    height, centre, *_ = at(covariance @ (up - down) / 2)
    assert height == pytest.approx(-np.linalg.slogdet(2 * np.pi * covariance)[1] / 2, abs=1e-5)
    loadings = np.array([at(u)[1] - origin for u in units]).T
    kernel = gw.families.as_family(family).kernel(
        dict(zip(names, values, strict=True)), data.library
    )
    expected = kernel.dense() + description.prior.mean_var
    assert_allclose(loadings @ covariance @ loadings.T, expected, atol=1e-5)
    assert_allclose(centre, data.y.mean(), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "columns", "message"),
    [
        (
            "binomial",
            {"successes": [1, -2, 0], "trials": [3, 3, 3]},
            r"row 2 \(AC\) is negative: -2",
        ),
        (
            "binomial",
            {"successes": [1, 2, 0], "trials": [3, 3, 2.5]},
            "row 3.*not a whole number: 2.5",
        ),
        (
            "beta-binomial",
            {"successes": [4, 2, 0], "trials": [3, 3, 3]},
            "more successes than trials.*4 of 3",
        ),
        ("negative-binomial", {"input_count": [1, 2, 3]}, "'selected_count', which is missing"),
        ("sort-seq", {}, "'bin_0', which is missing"),
        ("bernoulli", {}, r"0 or 1, but data row 3 \(CA\) has 0.5"),
        ("censored", {}, "needs --floor or --ceiling"),
        ("poisson", {}, "Unknown model 'poisson'"),
    ],
)
def test_bad_outcomes_are_named_before_anything_is_built(model, columns, message):
    data = gw.Measurements.from_sequences(["AA", "AC", "CA"], [0, 1, 0.5], columns=columns)
    with pytest.raises(gw.InputError, match=message):
        gw.build_model(data, model=model)
