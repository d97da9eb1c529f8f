import io
import subprocess
import sys
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pytest
from scipy.stats import norm

import gaugewise as gw
from gaugewise import plots
from gaugewise.plots import selection
from gaugewise.plots.chains import Watched
from gaugewise.plots.predictive import Replicates


def names(ticks):
    return [tick.get_text() for tick in ticks]


def line(axes, label):
    return next(line for line in axes.lines if line.get_label().startswith(label))


def test_weight_plot_puts_each_interval_beside_its_label(fit):
    table = fit.weights().set_index("feature")
    singles, pairs = plots.weights(fit, top=5).axes
    assert names(singles.get_yticklabels())[0] == "1=G"
    assert names(pairs.get_yticklabels())[0] == "2=C 3=A"
    for axes in (singles, pairs):
        ends = np.array(axes.collections[0].get_segments())[:, :, 0]
        expected = table.loc[names(axes.get_yticklabels()), ["lower", "upper"]]
        np.testing.assert_allclose(ends, expected)


def test_weight_plot_marks_a_pair_that_nobody_measured(fit):
    codes = fit.data.codes
    partial = gw.GaussianProcess(fit.data.take((codes[:, 0] > 0) | (codes[:, 1] > 0)), fit.prior)
    labels = names(plots.weights(partial, top=48).axes[1].get_yticklabels())
    assert [label for label in labels if "†" in label] == ["† 1=A 2=A"]


def test_heat_map_cells_and_slashes_match_the_table(fit):
    table = fit.weights(gw.Gauge.wild_type("AAC"), 1).set_index("feature").iloc[1:]
    axes = plots.heatmap(fit, gw.Gauge.wild_type("AAC")).axes[0]
    labels = np.array(
        [[f"{p}={c}" for p in names(axes.get_xticklabels())] for c in names(axes.get_yticklabels())]
    )
    expected = table["mean"].reindex(labels.ravel(), fill_value=0)
    np.testing.assert_allclose(axes.images[0].get_array().ravel(), expected)
    x, y = np.mean(axes.collections[0].get_segments(), axis=1).round().astype(int).T
    assert set(labels[y, x]) == set(table.index[(table["lower"] < 0) & (table["upper"] > 0)])


def test_logo_stacks_reach_the_summed_weights(fit):
    means = fit.weights(max_order=1)["mean"].to_numpy()[1:].reshape(3, 4)
    boxes = [path.get_extents() for path in plots.logo(fit).axes[0].collections[0].get_paths()]
    for site, own in enumerate(means):
        here = [box for box in boxes if box.x0 < site < box.x1]
        assert max(box.y1 for box in here) == pytest.approx(own[own > 0].sum(), rel=0.05)
        assert min(box.y0 for box in here) == pytest.approx(own[own < 0].sum(), rel=0.05)


def test_interaction_map_finds_the_planted_pair(fit):
    table = fit.weights().set_index("feature")
    expected = table.loc[[f"2={a} 3={b}" for a in "ACGT" for b in "ACGT"]]
    overview, zoom = plots.interactions(fit).axes[:2]
    assert (zoom.get_ylabel(), zoom.get_xlabel()) == ("Position 2", "Position 3")
    np.testing.assert_allclose(zoom.images[0].get_array().ravel(), expected["mean"])
    sizes = overview.images[0].get_array()
    rms = np.sqrt((expected[["mean", "sd"]] ** 2).mean())
    np.testing.assert_allclose([sizes[1, 2], sizes[2, 1]], rms)


def test_a_long_sequence_wraps_and_says_what_it_leaves_out(monkeypatch):
    rng, space = np.random.default_rng(0), gw.Space.of("dna", 500, first_position=101)
    codes = rng.integers(4, size=(40, 500))
    data = gw.Measurements.from_codes(space, codes, rng.normal(size=40))
    long = gw.fit(data, "geometric", {"beta": 0.99, "variance": 1, "noise_var": 0.1})
    monkeypatch.setattr(selection, "MOST_PAIRED_SITES", 10)
    bands = [axes for axes in plots.heatmap(long).axes if axes.images]
    assert [axes.images[0].get_array().shape for axes in bands] == [(4, 100)] * 5
    assert names(bands[-1].get_xticklabels())[-1] == "600"
    assert "10 strongest of 500 sites" in plots.interactions(long).remove_caption()


def test_a_condition_gets_its_own_weights(fit):
    twice = fit.data.take(np.tile(np.arange(64), 2))
    columns = {"condition": np.repeat(["cold", "hot"], 64)}
    data = replace(twice, y=twice.y * np.repeat([1, -1], 64), columns=columns)
    both = gw.fit(data, "geometric", {"beta": 0.3, "variance": 2, "noise_var": 0.04})
    for name in ("cold", "hot"):
        shown = plots.heatmap(both, condition=name).axes[0].images[0].get_array()
        expected = both.weights(max_order=1, given={"condition": name})["mean"][1:]
        np.testing.assert_allclose(shown.T.ravel(), expected)


def test_correlation_matches_enumeration_and_tells_priors_apart(fit):
    z, codes = (fit.data.y - fit.data.y.mean()) / fit.data.y.std(), fit.data.codes
    distance = (codes[:, None] != codes).sum(axis=2)
    axes = plots.correlation(fit).axes[0]
    expected = [np.outer(z, z)[distance == d].mean() for d in (1, 2, 3)]
    np.testing.assert_allclose(line(axes, "Data").get_ydata(), expected)
    rough = gw.fit(fit.data, "geometric", {"beta": 0.01, "variance": 1, "noise_var": 0.04})
    assert abs(line(plots.correlation(rough).axes[0], "Prior").get_ydata()[0]) < 0.05
    assert line(axes, "Prior").get_ydata()[0] > 0.25


def test_calibration_curve_counts_the_rows_inside(fit):
    result = gw.cross_validate(fit)
    levels, inside = plots.held_out(result).axes[1].lines[-1].get_data()
    table = result.table
    for level, share in zip(levels[::10], inside[::10], strict=True):
        lower, upper = norm.interval(level, table["mean"], table["sd_observed"])
        assert share == table["y"].between(lower, upper).mean()


def test_curve_is_the_fitted_sigmoid(fit):
    data = replace(fit.data, y=np.tanh(fit.data.y / 2))
    curved = gw.fit(data, model="global-epistasis")
    x, y = line(plots.curve(curved).axes[0], "Curve").get_data()
    np.testing.assert_allclose(
        y, curved.values["bottom"] + curved.values["height"] / (1 + np.exp(-x))
    )


def test_curve_of_a_count_model_runs_through_the_measured_fractions(fit):
    successes = np.random.default_rng(0).binomial(200, 1 / (1 + np.exp(1 - fit.data.y)))
    columns = {"successes": successes, "trials": np.full(64, 200)}
    data = replace(fit.data, y=successes / 200, columns=columns)
    axes = plots.curve(gw.fit(data, "geometric", model="binomial", curve="sigmoid")).axes[0]
    latent, y = axes.collections[0].get_offsets().T
    assert np.std(np.interp(latent, *line(axes, "Curve").get_data()) - y) < 0.05


def test_agreement_marks_the_weights_that_differ(fit, as_chains):
    chains = as_chains(fit)
    shifted = gw.GaussianProcess(replace(fit.data, y=fit.data.y + 1), fit.prior)
    for exact, verdict, crosses in ((fit, "agree", 0), (shifted, "disagree", 1)):
        figure = gw.validate(exact, chains).plot()
        assert figure.get_suptitle() == f"Verdict: {verdict}"
        assert len(figure.axes[0].collections[1].get_offsets()) == crosses


def test_chain_plots_lead_with_the_weight_that_has_not_mixed(fit, as_chains):
    chains = as_chains(fit, stuck="2=T")
    watched = Watched.of(chains)
    for plot in (plots.trace, plots.rank, plots.ess):
        assert plot(watched).axes[0].get_title("left").startswith("2=T\nhighest R-hat")
    assert names(plots.forest(watched).axes[0].get_yticklabels())[0].startswith("2=T")
    drawn = [line.get_ydata() for line in plots.trace(chains, features=["1=G"]).axes[0].lines]
    np.testing.assert_allclose(np.ravel(drawn), chains.weight_draws(features=["1=G"])["1=G"])


def test_importance_sampling_matches_exact_leave_one_out(fit, as_chains):
    stiff = gw.fit(fit.data, "geometric", {"beta": 0.9, "variance": 1, "noise_var": 1})
    exact, replicates = gw.cross_validate(stiff).table, Replicates.of(as_chains(stiff))
    # 1,000 draws give a chance to about 0.016; the in-sample density is 0.1 too high.
    pit = norm.cdf(exact["y"], exact["mean"], exact["sd_observed"])
    assert np.sqrt(np.mean((replicates.pit - pit) ** 2)) < 0.025
    assert abs((replicates.log_predictive_density - exact["log_density"]).mean()) < 0.015


def test_dollar_signs_stay_text():
    levels = [r"$\bad{$", r"\$a\$", "$5 or $6"]
    rows = [[a, b] for a in levels for b in ("x", "y")]
    data = gw.Measurements.from_sequences(rows, np.arange(6.0) ** 2, positions=[r"$\oops$", "b"])
    odd = gw.fit(data, "geometric", {"beta": 0.5, "variance": 50, "noise_var": 1})
    for plot in (plots.weights, plots.heatmap, plots.interactions):
        with mpl.rc_context({"svg.fonttype": "none"}):
            plot(odd).savefig(svg := io.StringIO(), format="svg")
        assert all(text in svg.getvalue() for text in [*levels, r"$\oops$"])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (plots.trace, "needs a fit from `sample`"),
        (plots.curve, "has no curve"),
        (lambda fit: plots.weights(fit.data), "takes a fit"),
        (lambda fit: plots.weights(fit, top=0), "at least 1"),
        (lambda fit: plots.heatmap(fit, positions=[9]), "no position 9"),
        (lambda fit: plots.heatmap(fit, condition="hot"), "no conditions"),
        (lambda fit: plots.interactions(fit, pair=(1, 1)), "two different"),
        (lambda fit: plots.interactions(gw.fit(fit.data, "additive")), "no pairwise"),
    ],
)
def test_refusals_name_the_cause(fit, draw, message):
    with pytest.raises(gw.InputError, match=message):
        draw(fit)


def test_matplotlib_is_left_as_it_was(fit, as_chains):
    import matplotlib.pyplot as plt

    chains, before = as_chains(fit), (dict(mpl.rcParams.copy()), plt.get_fignums())
    for figure in (plots.variance(fit), plots.energy(chains), plots.loo_pit(chains)):
        assert figure._repr_png_().startswith(b"\x89PNG")
    assert (dict(mpl.rcParams.copy()), plt.get_fignums()) == before


def test_plots_load_neither_pyplot_nor_pymc():
    code = "import sys, gaugewise.plots; print({'pymc', 'matplotlib.pyplot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
