"""The models with no closed form: limits in which they have one, and what each is for."""

import _thread
import math
import signal
from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest
import simulate
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.special import expit, softmax

import gaugewise as gw
from gaugewise.models import sampler
from gaugewise.models.description import description_of
from gaugewise.validation import mean_z, sd_z

pytestmark = pytest.mark.filterwarnings("ignore::gaugewise.ConvergenceWarning")
slow = pytest.mark.slow
ADDITIVE = {"variances": [0.5, 1.0], "mean": 1.0}


def worst_z(sampled, mean, sd, max_order=2):
    draws = sampled.weight_draws("zero-sum", max_order).to_numpy().T.reshape(-1, *sampled.shape)
    mean, sd = np.asarray(mean), np.asarray(sd)
    free = sd > 1e-9
    standard = (draws[free] - mean[free, None, None]) / sd[free, None, None]
    return max(np.abs(mean_z(standard)).max(), np.abs(sd_z(standard)).max())


@slow
def test_unknown_hyperparameters_match_the_evidence_integrated_by_quadrature():
    data, _ = simulate.table(n=30)
    priors = {
        "noise_var": gw.Parameter("log", 0.1, (1.0,)),
        "beta": gw.Parameter("logit", 0.6, (1.0,)),
    }
    fix = {"variance": 1.0, "mean": 1.0}
    sampled = gw.sample(gw.models.regression(data, "geometric", fix=fix, priors=priors), 2000)
    logs, means, squares = [], [], []
    for u in np.linspace(-4, 4, 21):
        for v in np.linspace(-4, 4, 21):
            values = {"noise_var": 0.1 * math.exp(u), "beta": expit(math.log(1.5) + v)}
            fit = gw.fit(data, "geometric", fix | values)
            table = fit.weights("zero-sum")
            logs.append(fit.log_evidence - (u**2 + v**2) / 2)
            means.append(table["mean"])
            squares.append(table["mean"] ** 2 + table["sd"] ** 2)
    chances = softmax(logs)
    mean = chances @ np.array(means)
    sd = np.sqrt(chances @ np.array(squares) - mean**2)
    assert worst_z(sampled, mean, sd) < 4.5
    one = np.argmax(logs) + 3
    assert worst_z(sampled, means[one], np.sqrt(squares[one] - means[one] ** 2)) > 4.5
    with pytest.raises(gw.InputError, match="hyperparameters are sampled"):
        gw.validate(fit, sampled)


def gaussian_limits():
    """Each model at settings where its likelihood in the latent is N(y, 0.1), or nearly."""
    data, _ = simulate.table(n=60)
    noise, likelihoods = {"noise_var": 0.1}, gw.likelihoods
    yield (
        "student-t",
        data,
        data,
        {"likelihood": likelihoods.StudentT(), "fix": {**noise, "nu": 1e6}},
    )
    yield "censored", data, data, {"likelihood": likelihoods.Censored(-50, 50), "fix": noise}
    yield "sparse", data, data, {"interactions": "laplace", "interaction_unit": 1e-6, "fix": noise}
    # A sigmoid is a straight line near its middle, so the latent is made a thousand times smaller.
    small = data.with_values(data.y / 1000, None)
    curve = {"bottom": -2000, "height": 4000, "variances": [0.5e-6, 1e-6], "mean": 1e-3}
    yield "sigmoid", data, small, {"curve": gw.curves.Sigmoid(), "fix": noise | curve}
    # With very many reads, a count measures the latent with a small normal error.
    latent, depth = data.y / 1000, np.full(60, 4e7)
    tiny = {"variances": [0.5e-6, 1e-6], "mean": 1e-3}
    counts = replace(data, columns={"successes": np.round(depth * expit(latent)), "trials": depth})
    yield "binomial", counts, small, {"likelihood": likelihoods.Binomial(), "fix": tiny}


@slow
@pytest.mark.parametrize("case", list(gaussian_limits()), ids=lambda case: case[0])
def test_a_model_reproduces_the_closed_form_in_its_gaussian_limit(case):
    _, data, gaussian, options = case
    fix = ADDITIVE | options["fix"]
    sampled = gw.sample(gw.models.regression(data, "additive", **{**options, "fix": fix}))
    own = {name: fix[name] for name in ADDITIVE}
    for factor, agrees in ((1, True), (1.69, False)):
        noise = factor * 0.1 * fix["variances"][1]
        exact = gw.fit(gaussian, "additive", own | {"noise_var": noise}).weights("zero-sum", 1)
        assert (worst_z(sampled, exact["mean"], exact["sd"], 1) < 4.5) == agrees


def test_the_approximate_mode_is_exact_in_a_gaussian_limit():
    data, _ = simulate.table(n=60)
    fix = {"variance": 1.0, "beta": 0.6, "noise_var": 0.1}
    approximate = gw.fit(data, "geometric", fix, floor=-50.0)
    exact = gw.fit(data, "geometric", fix)
    assert_allclose(
        approximate.weights()[["mean", "sd"]], exact.weights()[["mean", "sd"]], atol=1e-6
    )
    columns = ["mean", "sd", "sd_observed"]
    assert_allclose(approximate.predict(data)[columns], exact.predict(data)[columns], atol=1e-6)
    assert_allclose(
        approximate.log_predictive_density(data), exact.log_predictive_density(data), atol=1e-6
    )
    assert "approximate" in approximate.weights().attrs["conditioning"]


MODELS = [
    "student-t",
    "censored",
    "bernoulli",
    "binomial",
    "beta-binomial",
    "negative-binomial",
    "sort-seq",
    "global-epistasis",
]


def assayed(name, n=600):
    data, effects = simulate.additive(6, n, noise=0.0)
    return simulate.assay(name, data, data.y, np.random.default_rng(1)), effects.ravel()


@pytest.mark.parametrize("name", MODELS)
def test_the_approximate_mode_recovers_the_weights_and_predicts_on_the_scale_of_y(name):
    data, effects = assayed(name, 1500)
    fit = gw.fit(data.take(slice(600)), "additive", model=name)
    weights, held = fit.weights("zero-sum", 1)[1:], data.take(slice(600, None))
    if name == "global-epistasis":  # Its latent is in the sigmoid's own units.
        effects = effects * (weights["mean"] @ effects) / (effects @ effects)
    assert np.abs((weights["mean"] - effects) / weights["sd"]).max() < 4
    assert set(weights["scale"]) == {"y" if name in ("student-t", "censored") else "latent"}
    predicted = fit.predict(held)
    z = (held.y - predicted["mean"]) / predicted["sd_observed"]
    assert abs(z.mean()) < 0.2
    assert 0.85 < z.std() < 1.15


@slow
@pytest.mark.parametrize("name", ["student-t", "negative-binomial", "global-epistasis"])
def test_the_approximate_mode_is_close_to_nuts(name):
    data, _ = assayed(name)
    sampled = gw.sample(gw.build_model(data, "additive", model=name), 500)
    assert not sampled.problems
    exact, approximate = (
        f.weights("zero-sum", 1)[1:] for f in (sampled, gw.fit(data, "additive", model=name))
    )
    assert np.abs((approximate["mean"] - exact["mean"]) / exact["sd"]).max() < 0.6
    # It takes the curve as known, so it understates the sds of the largest effects.
    assert 0.75 < np.median(approximate["sd"] / exact["sd"]) < 1.1
    assert az.loo(sampled.tree).p == pytest.approx(21, abs=6)


def test_reported_variances_are_dropped_only_if_they_bias_the_approximate_mode():
    data, _ = simulate.additive(6, 800, noise=0.0)
    rng, truth = np.random.default_rng(0), 10 * expit(2 * data.y)
    y = truth * rng.lognormal(-0.125, 0.5, len(data))
    honest, biased = (
        gw.fit(data.with_values(y, 0.28 * level**2), model="global-epistasis")
        for level in (truth, y)
    )
    assert honest.values["y_var_scale"] == pytest.approx(1, abs=0.25)
    assert "Reported variances are not used" in str(biased)
    assert abs(np.mean(biased.predict(data)["mean"] - truth)) < 4 * np.std(y - truth) / 800**0.5
    sampled = description_of(gw.build_model(biased.data, model="global-epistasis"))
    assert "Reported variances are not used" in sampled.notes[0]
    assert "y_var_scale" not in sampled.sampled
    kept = gw.fit(biased.data, fix={"y_var_scale": 1}, model="global-epistasis")
    assert np.mean(kept.predict(data)["mean"] - truth) < -4 * np.std(y - truth) / 800**0.5


@slow
@pytest.mark.parametrize("saturates", [True, False])
def test_a_curve_over_a_flexible_latent_beats_the_gaussian_fit_where_there_is_one(saturates):
    space, rng = gw.Space.of("dna", 6), np.random.default_rng(0)
    truth, order = simulate.landscape(space, rng, 0.8), rng.permutation(4096)
    truth = 3 * expit(4 * (truth - truth.mean())) if saturates else truth
    data = gw.Measurements.from_codes(space, space.all_codes(), rng.normal(truth, 0.1))
    training, rows = data.take(order[:1500]), gw.Rows.sequences(space, data.codes[order[1500:]])
    plain = gw.fit(training, "geometric").means(rows)
    curved = gw.fit(training, "geometric", curve="sigmoid").predict_codes(rows.index)["mean"]
    before, after = (np.mean((mean - truth[order[1500:]]) ** 2) for mean in (plain, curved))
    assert after < (0.75 if saturates else 1.1) * before


def with_outliers():
    data, effects = simulate.additive(6, 600)
    y = data.y.copy()
    y[:30] += np.random.default_rng(0).choice([-15, 25], 30)
    return data.with_values(y, None), effects.ravel()


def error(fit, effects):
    return np.sqrt(np.mean((fit.weights("zero-sum", 1)["mean"][1:] - effects) ** 2))


def test_student_t_recovers_the_weights_from_5_percent_outliers():
    data, effects = with_outliers()
    assert error(gw.fit(data, "additive", model="student-t"), effects) < 0.04
    assert error(gw.fit(data, "additive"), effects) > 0.15


@slow
def test_sampled_student_t_does_too_and_wins_by_loo():
    data, effects = with_outliers()
    fits = {
        m: gw.sample(gw.build_model(data, "additive", model=m), 500)
        for m in ("gaussian", "student-t")
    }
    assert error(fits["student-t"], effects) < 0.04 < 0.15 < error(fits["gaussian"], effects)
    table = gw.compare(fits)
    assert table.index[0] == "student-t"
    assert abs(table.loc["gaussian", "elpd_diff"]) > 4 * table.loc["gaussian", "dse"]


@slow
def test_the_horseshoe_finds_a_few_interactions_better_than_a_normal_prior():
    data, _ = simulate.additive(12, 90, letters="binary")
    x = data.codes
    data = data.with_values(data.y + 2.0 * x[:, 1] * x[:, 7] - 2.0 * x[:, 3] * x[:, 4], None)
    gauge = gw.Gauge.wild_type("0" * 12)

    def pair_error(fit):
        pairs = fit.weights(gauge).query("order == 2").set_index("feature")["mean"]
        truth = {"2=1 8=1": 2, "4=1 5=1": -2}
        return np.linalg.norm(pairs - [truth.get(label, 0) for label in pairs.index])

    sparse = gw.sample(gw.build_model(data, interactions="horseshoe"), 300, chains=2)
    assert pair_error(sparse) < pair_error(gw.fit(data, "pairwise")) / 2


def test_conditions_share_weights_and_shrink_their_differences():
    data, effects = simulate.additive(8, 440)
    cold = np.arange(440) >= 400
    data = replace(data, y=data.y + cold * (1.0 + 0.8 * (data.codes[:, 2] == 1)))
    joint = gw.fit(replace(data, columns={"condition": np.where(cold, "cold", "warm")}), "additive")
    truth = effects.copy()
    truth[2] += 0.8 * (np.eye(4)[1] - 0.25)
    within = joint.weights("zero-sum", 1, given={"condition": "cold"})["mean"][1:]
    alone = gw.fit(data.take(cold), "additive").weights("zero-sum", 1)["mean"][1:]
    assert np.linalg.norm(within - truth.ravel()) < 0.9 * np.linalg.norm(alone - truth.ravel())
    differences = joint.weights("zero-sum").query("order == 2").set_index("feature")["mean"]
    assert differences.idxmax() == "3=C condition=cold"
    both = joint.predict(["AAAAAAAA"] * 2, columns={"condition": ["warm", "cold"]})["mean"]
    assert both[1] - both[0] == pytest.approx(1.0, abs=0.5)


def test_the_approximate_curve_of_precise_data_is_that_of_least_squares():
    data, _ = simulate.additive(8, 1200, noise=0.0)
    y = np.random.default_rng(0).normal(3 * expit(data.y - 0.5), 0.05)
    design = np.c_[np.ones(1200), np.eye(4)[data.codes][:, :, 1:].reshape(1200, -1)]
    start = np.r_[0, 3, np.zeros(design.shape[1])]
    exact = least_squares(lambda x: x[0] + x[1] * expit(design @ x[2:]) - y, start)
    errors = 0.05 * np.sqrt(np.diagonal(np.linalg.inv(exact.jac.T @ exact.jac)))
    values = gw.fit(data.with_values(y, None), model="global-epistasis").values
    assert np.abs(([values["bottom"], values["height"]] - exact.x[:2]) / errors[:2]).max() < 0.5


def test_conditions_share_a_curve_and_their_additive_latent_uses_every_row():
    data, _ = simulate.additive(8, 1200, noise=0.0)
    cold = np.arange(1200) % 2 == 1
    y = np.random.default_rng(0).normal(3 * expit(data.y - 1 + cold), 0.05)
    data = replace(data, y=y, columns={"condition": np.where(cold, "cold", "warm")})
    fit = gw.fit(data, model="global-epistasis")
    assert "held-out" not in str(fit)
    both = fit.predict(["ACGTACGT"] * 2, columns={"condition": ["warm", "cold"]})
    assert both["latent"][1] - both["latent"][0] == pytest.approx(
        1, abs=4 * both["latent_sd"].max()
    )


@slow
def test_the_splines_latent_has_mean_0_and_sd_1_in_every_draw():
    data, effects = assayed("global-epistasis")
    sampled = gw.sample(gw.build_model(data, curve="spline"), 500, chains=2)
    latent = sampled.draws(gw.Rows.sequences(data.space, data.distinct))
    assert_allclose([latent.mean(axis=1) + 1, latent.std(axis=1)], 1, atol=1e-9)
    assert np.corrcoef(sampled.weights("zero-sum", 1)["mean"][1:], effects)[0, 1] > 0.99
    assert not sampled.problems
    assert sampled.samples["sample_stats"]["n_steps"].mean() < 64  # Poor coordinates take 500.


@slow
def test_a_user_can_add_a_likelihood_of_their_own():
    data, _ = simulate.table(n=60)
    model = gw.models.regression(data, "additive", likelihood=None, fix=ADDITIVE)
    with model:
        pm.Normal("mine", model["latent"], 0.1**0.5, observed=data.y)
    exact = gw.fit(data, "additive", ADDITIVE | {"noise_var": 0.1}).weights("zero-sum", 1)
    assert worst_z(gw.sample(model), exact["mean"], exact["sd"], 1) < 4.5


@slow
def test_a_jax_sampler_takes_the_model_as_it_is():
    data, _ = simulate.table(n=60)
    fit = gw.fit(data, "geometric")
    model = gw.models.weight_space(data, fit.prior)
    tree = pm.sample(
        800,
        tune=300,
        chains=2,
        nuts_sampler="numpyro",
        model=model,
        random_seed=0,
        progressbar=False,
    )
    assert gw.validate(fit, gw.from_tree(model, tree)).verdict == "agree"


@slow
def test_an_interrupt_keeps_the_draws_so_far(monkeypatch):
    data, _ = simulate.table(n=60)
    model, nutpie_sample = gw.build_model(data, "geometric"), sampler.nutpie.sample
    sent = []

    def interrupt(states):
        if not sent and min(state.finished_draws for state in states) > 1000:
            sent.append(_thread.interrupt_main())

    def watched(*args, **options):
        return nutpie_sample(
            *args, **options | {"progress_callback": interrupt, "progress_rate": 10}
        )

    monkeypatch.setattr(sampler.nutpie, "sample", watched)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    try:
        sampled = gw.sample(model, 300_000, chains=1)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert 500 < sampled.shape[1] < 300_000
    assert np.isfinite(sampled.weights()[["mean", "sd"]]).all(axis=None)
    assert "interrupted" in str(gw.diagnose(sampled, max_order=0))


def test_draws_beyond_the_memory_budget_are_refused_before_compiling(monkeypatch):
    model = gw.build_model(simulate.table()[0], "geometric")
    monkeypatch.setattr(sampler, "_compile", None)
    with pytest.raises(gw.LimitError, match="Ask for fewer draws"):
        gw.sample(model, 10**9)
