"""MCMC against the closed form, and the power of that comparison."""

import math
from dataclasses import replace

import brute
import numpy as np
import pymc as pm
import pytest
import simulate
from numpy.testing import assert_allclose

import gaugewise as gw
from gaugewise.models import sampler
from gaugewise.validation import mean_z, sd_z

UNEVEN = [0.1, 0.2, 0.3, 0.4]
GAUGES = [
    gw.Gauge.zero_sum(),
    gw.Gauge.wild_type("CAT"),
    gw.Gauge.hierarchical(),
    gw.Gauge.lambda_pi(0.7, UNEVEN),
    gw.Gauge.trivial(),
    gw.Gauge.background_averaged("CAT"),
    gw.Gauge.fourier(),
]


@pytest.fixture(scope="module")
def fit():
    return gw.fit(simulate.table(reported=True)[0], "jenga", {"y_var_scale": 1.0})


@pytest.fixture(scope="module")
def sampled(fit):
    return gw.sample(gw.models.weight_space(fit.data, fit.prior, gw.Gauge.zero_sum()), seed=1)


@pytest.mark.parametrize("gauge", GAUGES, ids=lambda gauge: gauge.name)
def test_the_kronecker_form_agrees_in_every_coefficient_system(fit, sampled, gauge):
    assert gw.validate(fit, sampled, gauge).verdict == "agree"


@pytest.mark.parametrize("factor", [0.7, 1.3])
def test_a_noise_sd_that_is_off_by_30_percent_is_caught(fit, sampled, factor):
    prior = fit.prior
    wrong = replace(prior, noise_var=prior.noise_var * factor**2, y_var_scale=factor**2)
    assert gw.validate(gw.fit(fit.data, wrong), sampled).verdict == "disagree"


def test_another_kernel_is_caught(fit, sampled):
    wrong = replace(fit.prior, kernel=gw.ProductKernel.geometric(fit.space, 0.4))
    assert gw.validate(gw.fit(fit.data, wrong), sampled).verdict == "disagree"


def test_reporting_in_different_gauges_is_caught(fit, sampled):
    result = gw.validate(fit, sampled, gw.Gauge.zero_sum(), sampled_gauge=gw.Gauge.hierarchical())
    assert result.verdict == "disagree"


def test_right_marginals_with_wrong_correlations_are_caught(fit, sampled, monkeypatch):
    draws, rng = gw.SampledFit.draws, np.random.default_rng(0)
    monkeypatch.setattr(gw.SampledFit, "draws", lambda *args: rng.permuted(draws(*args), axis=0))
    checks = gw.validate(fit, sampled).checks.set_index("check")["passed"]
    assert checks["means"]
    assert checks["sds"]
    assert not checks["correlations"]
    assert not checks["constraints of the gauge"]


def test_short_chains_are_inconclusive_and_say_so(fit):
    with pytest.warns(gw.ConvergenceWarning):
        short = gw.sample(gw.models.weight_space(fit.data, fit.prior), 15, tune=15)
    assert gw.validate(fit, short).verdict == "inconclusive"
    assert "NOT CONVERGED" in short.weights().attrs["conditioning"]


@pytest.mark.parametrize("fault", ["apart", "divergent", "one chain"])
def test_unconverged_chains_never_agree(fit, sampled, fault):
    samples = sampled.samples.copy(deep=True)
    if fault == "apart":
        samples["posterior"]["coefficients_scaled"].values[0] += 1.0
    elif fault == "divergent":
        samples["sample_stats"]["diverging"].values[0, 5] = True
    else:
        samples = samples.isel(chain=[0], missing_dims="ignore")
    assert gw.validate(fit, replace(sampled, samples=samples)).verdict == "inconclusive"


def test_the_z_scores_are_standard_normal_for_correlated_chains():
    rng, memory = np.random.default_rng(0), 0.6
    chains = rng.normal(size=(3000, 2, 1000))
    for step in range(1, 1000):
        chains[..., step] = (
            memory * chains[..., step - 1] + math.sqrt(1 - memory**2) * chains[..., step]
        )
    for z in (mean_z(chains), sd_z(chains)):
        assert abs(z.mean()) < 4 / math.sqrt(len(z))
        assert abs(z.std() - 1) < 4 / math.sqrt(2 * len(z))
    assert sd_z(1.1 * chains).mean() > 3


def test_adding_a_constant_to_y_moves_the_sampled_weights_as_it_should(fit, sampled):
    gauge = gw.Gauge.lambda_pi(1.5, UNEVEN)
    shifted = gw.fit(
        fit.data.with_values(fit.data.y + 40, fit.data.y_var), "jenga", {"y_var_scale": 1.0}
    )
    exact = shifted.weights(gauge, None)
    expected = 40 * 0.6 ** (3 - exact["order"]) * 0.4 ** exact["order"]
    assert_allclose(exact["mean"] - fit.weights(gauge, None)["mean"], expected, atol=1e-6)
    again = gw.sample(gw.models.weight_space(shifted.data, shifted.prior, gauge), seed=2)
    assert gw.validate(shifted, again).agree
    assert not gw.validate(fit, again).agree


def test_raw_weights_of_the_kronecker_form_have_the_theorem_1_posterior(fit, sampled):
    phi, prior = brute.one_hot(fit.space), fit.prior
    pi = [np.full(4, 0.25)] * 3
    ones = brute.function_to_weights(fit.space, math.inf, pi).sum(axis=1)
    covariance = np.linalg.inv(gw.Regularizer.for_prior(prior.kernel, gw.Gauge.zero_sum()).dense())
    covariance += prior.mean_var * np.outer(ones, ones)
    design = phi[fit.data.codes @ [16, 4, 1]]
    total = design @ covariance @ design.T + np.diag(prior.noise(fit.data))
    gain = np.linalg.solve(total, design @ covariance).T
    mean = prior.mean * ones + gain @ (fit.data.y - prior.mean)
    sd = np.sqrt(np.diag(covariance - gain @ design @ covariance))
    standard = ((sampled.raw_weights().to_numpy() - mean) / sd).T.reshape(-1, *sampled.shape)
    assert np.abs(mean_z(standard)).max() < 4.5
    assert np.abs(sd_z(standard)).max() < 4.5


def test_letters_that_were_never_seen_get_their_prior_uncertainty():
    data, _ = simulate.table(gw.Space(["ACGT", "ACGT", "ACG"]), 80)
    data = data.take((data.codes[:, 0] != 2) & (data.codes[:, 2] == 1))
    data = replace(data, lists_whole_alphabet=True)
    fit = gw.fit(data, "geometric")
    sampled = gw.sample(gw.models.weight_space(data, fit.prior, gw.Gauge.zero_sum()))
    assert gw.validate(fit, sampled).agree
    exact, drawn = (each.predict(["GAA", "ACC"]) for each in (fit, sampled))
    assert_allclose(drawn["sd"], exact["sd"], rtol=4 / math.sqrt(2 * 1000))


def test_the_models_own_weights_variable_equals_the_fits(fit, sampled):
    model = gw.models.weight_space(fit.data, fit.prior, gw.Gauge.zero_sum())
    first = sampled.samples["posterior"].isel(chain=0, draw=0)
    point = {variable: first[variable.name].values for variable in model.free_RVs}
    weights = model["weights"].eval(point, mode="FAST_COMPILE")
    assert_allclose(weights, sampled.tree["posterior"]["weights"][0, 0], atol=1e-10)
    assert model.coords["feature"][:2] == ("constant", "1=A")


def test_a_model_with_no_closed_form_is_refused(fit, sampled):
    model = gw.models.weight_space(fit.data, fit.prior, gw.Gauge.zero_sum())
    with model:
        pm.Potential("pull", -(model["mean"] ** 2))
    with pytest.raises(gw.InputError, match=r"no closed form.*pull"):
        gw.validate(fit, gw.from_tree(model, sampled.samples))


@pytest.fixture(scope="module")
def centred():
    data, _ = simulate.table(gw.Space(["ABC", "01", "XY"]), 40, reported=True)
    fit = gw.fit(data, "jenga", {"y_var_scale": 1.0})
    gauges = [gw.Gauge.zero_sum(), gw.Gauge.lambda_pi(0.8, [[0.7, 0.3, 0.0], [0.2, 0.8], [1, 0]])]
    return fit, [gw.sample(gw.models.weight_space(data, fit.prior, g, "centred")) for g in gauges]


@pytest.mark.parametrize("own", [0, 1])
def test_centred_draws_leave_the_gauge_while_their_mean_lies_in_it(centred, own):
    fit, runs = centred
    raw = runs[own].raw_weights().to_numpy()

    def excess(run):
        projection = gw.LinearGauge.of(run.default_gauge.on(fit.space)).projection
        return (raw - raw @ projection.T).T.reshape(-1, *run.shape)

    leaving = excess(runs[own])
    assert np.median(leaving.std(axis=(1, 2))) > 0.3
    moving = leaving[leaving.std(axis=(1, 2)) > 1e-9]
    assert np.abs(mean_z(moving / moving.std(axis=(1, 2), keepdims=True))).max() < 4.5
    other = excess(runs[1 - own])
    assert np.abs(mean_z(other / other.std(axis=(1, 2), keepdims=True))).max() > 4.5


@pytest.mark.parametrize("reported_in", [0, 1])
def test_priors_for_different_gauges_give_the_same_gauge_fixed_posterior(centred, reported_in):
    fit, runs = centred
    for run in runs:
        assert gw.validate(fit, run, runs[reported_in].default_gauge).verdict == "agree"


FAMILIES = [
    *gw.families.FAMILIES,
    "order-3",
    "gnk-1",
    "additive+geometric",
]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_prior_family_agrees_in_every_coefficient_system(family):
    is_binary = family.startswith("walsh")
    space = gw.Space.of("binary", 5) if is_binary else gw.Space.of("ABC", 4)
    wild_type = space.decode(np.ones(space.length, np.int16))[0]
    data, _ = simulate.table(space, 120, reported=True)
    data = replace(data, wild_type=space.encode(wild_type)[0])
    fit = gw.fit(data, family)
    sampled = gw.sample(gw.models.weight_space(data, fit.prior))
    uneven = np.arange(1, space.width + 1) / sum(range(space.width + 1))
    names = ["zero-sum", "wild-type", "hierarchical", "trivial", "background-averaged"]
    names.append("walsh-hadamard" if is_binary else "fourier")
    for gauge in [*names, gw.Gauge.lambda_pi(2.0, uneven)]:
        assert gw.validate(fit, sampled, gauge).verdict == "agree", gauge


@pytest.mark.slow
def test_a_pairwise_model_of_dna_length_30_agrees():
    data, _ = simulate.additive(30, 600)
    pair = (data.codes[:, 3] == 0) & (data.codes[:, 17] == 2)
    fit = gw.fit(data.with_values(data.y + pair, None), "pairwise")
    sampled = gw.sample(gw.models.weight_space(fit.data, fit.prior), 600)
    assert sampled.description.terms[0].expansion.size == 1 + 30 * 3 + 435 * 9
    assert gw.validate(fit, sampled, max_order=2).verdict == "agree"
    wrong = replace(fit.prior, noise_var=fit.prior.noise_var * 1.3**2)
    assert gw.validate(gw.fit(fit.data, wrong), sampled, max_order=2).verdict == "disagree"


def test_a_compiled_model_is_reused_with_the_new_data(fit, monkeypatch):
    sampler.draw_samples(gw.models.weight_space(fit.data, fit.prior), 10, 10, 2, 0, None)
    monkeypatch.setattr(sampler.nutpie, "compile_pymc_model", None)
    data = fit.data.with_values(-3 * fit.data.y, 4 * fit.data.y_var)
    other = gw.fit(data, "connectedness", {"y_var_scale": 2.0})
    assert gw.validate(other, gw.sample(gw.models.weight_space(data, other.prior))).agree


@pytest.mark.slow
def test_a_hole_in_the_library_lengthens_the_trajectories():
    space, rng = gw.Space.of("dna", 5), np.random.default_rng(0)
    codes = space.all_codes()
    kept = (codes[:, 0] != 1) | (codes[:, 1] != 2)
    y = rng.normal(simulate.landscape(space, rng), 0.03)
    data = gw.Measurements.from_codes(space, codes[kept], y[kept])
    fit = gw.fit(data, gw.Prior(gw.ProductKernel.geometric(space, 0.7), 0.03**2))
    model = gw.models.weight_space(data, fit.prior)
    sampled = gw.sample(model)
    plain = gw.SampledFit(sampled.description, sampler.draw_samples(model, 1500, None, 2, 0, None))
    ess = [gw.diagnose(each).table["ess_bulk"].min() for each in (sampled, plain)]
    assert ess[0] > 4 * ess[1]
    assert gw.validate(fit, sampled, max_order=2).verdict == "agree"
