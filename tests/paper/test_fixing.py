"""Gauge fixing for weights from elsewhere, in Python and by command."""

import io
import math

import brute
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from paper import cases
from paper.cases import close, lambdas, make_pi, pi_kinds, rngs, spaces

import gaugewise as gw
from gaugewise.cli import main

quick = settings(max_examples=40)


def random_weights(space, order, rng, draws=3):
    """Every weight, with some left at zero, and a shuffled table of the others."""
    kept = (cases.orders(space) <= order) & (rng.random(len(brute.words(space))) < 0.8)
    kept[1] = True
    values = rng.normal(size=(len(kept), draws)) * kept[:, None]
    return values, pd.DataFrame(values, cases.labels(space))[kept].sample(frac=1, random_state=0)


@quick
@given(spaces(), lambdas, pi_kinds, st.sampled_from([(), (3,), (2, 3)]), rngs)
def test_all_order_arrays(space, lam, kind, draws, rng):
    pi, weights = make_pi(space, kind, rng), rng.normal(size=(*draws, *space.sizes + 1))
    before = weights.copy()
    fixed = gw.fix_all_order(space, weights, gw.Gauge.lambda_pi(lam, pi))
    expected = weights.reshape(*draws, -1) @ cases.projection(space, lam, pi).T
    close(fixed, expected.reshape(weights.shape))
    assert (weights == before).all()


@quick
@given(spaces(2), pi_kinds, st.sampled_from([(), (3,)]), rngs)
def test_pairwise_arrays(space, kind, draws, rng):
    pi, words = make_pi(space, kind, rng), brute.words(space)
    pairs = list(zip(*np.triu_indices(space.length, 1), strict=True))

    def as_arrays(weights):
        fields = np.zeros((*draws, *space.mask.shape))
        couplings = np.zeros((*draws, len(pairs), space.width, space.width))
        for at, word in enumerate(words):
            sites = tuple(np.flatnonzero(word))
            if len(sites) == 1:
                fields[..., sites[0], word.max() - 1] = weights[..., at]
            if len(sites) == 2:
                couplings[..., pairs.index(sites), *word[word > 0] - 1] = weights[..., at]
        return weights[..., 0], fields, couplings

    weights = rng.normal(size=(*draws, len(words))) * (cases.orders(space) <= 2)
    fixed = gw.fix_pairwise(space, *(arrays := as_arrays(weights)), gw.Gauge.hierarchical(pi))
    expected = as_arrays(weights @ cases.projection(space, math.inf, pi).T)
    for found, wanted in zip([*fixed, *arrays], [*expected, *as_arrays(weights)], strict=True):
        close(found, wanted)


@quick
@given(spaces(), st.integers(1, 4), lambdas, pi_kinds, rngs)
def test_labelled_weights_of_any_order(space, order, lam, kind, rng):
    pi, names = make_pi(space, kind, rng), cases.labels(space)
    (values, table), gauge = random_weights(space, order, rng), gw.Gauge.lambda_pi(lam, pi)
    expected = cases.projection(space, lam, pi) @ values
    fixed = gw.fix_gauge(table, gauge, alphabet=space)
    close(fixed.reindex(names, fill_value=0), expected)
    if math.isinf(lam):
        assert gw.Features.parse(space, fixed.index).orders.max() <= order
    close(gw.fix_gauge(table[0], gauge, alphabet=space, features=names[::-3]), expected[::-3, 0])


@quick
@given(
    spaces(),
    st.integers(1, 4),
    st.sampled_from(["wild-type", "background-averaged", "fourier"]),
    rngs,
)
def test_labelled_weights_in_a_system_with_a_reference(space, order, system, rng):
    reference, (values, table) = rng.integers(space.sizes), random_weights(space, order, rng)
    rows = cases.table_one(space, system, reference.tolist())
    gauge = gw.Gauge.named(system, wild_type=space.decode(reference)[0])
    fixed = gw.fix_gauge(table, gauge, alphabet=space)
    assert set(fixed.index) <= set(rows)
    expected = np.array(list(rows.values())) @ brute.one_hot(space) @ values
    close(fixed.reindex(list(rows), fill_value=0), expected)


def test_a_finite_lambda_spreads_a_constant_to_every_order():
    fixed = gw.fix_gauge({"constant": 1}, gw.Gauge.lambda_pi(1), alphabet=gw.Space.of("01", 2))
    close(fixed, np.full(9, 0.25))


def test_letters_and_positions_are_kept_as_written():
    weights = {"heat=low": 1, "heat=high": 3, "-2=low": 0, "-2=high": 2}
    fixed = gw.fix_gauge(weights, "zero-sum")
    close(fixed[["constant", *weights]], [3, -1, 1, -1, 1])
    close(gw.fix_gauge({"1=a": 1, "1=A": 5}, "zero-sum")[["1=a", "1=A"]], [-2, 2])


def test_missing_reference_letters_are_asked_for():
    weights = {f"{p}={c}": 4.0 for p in (1, 2) for c in "CGT"}
    with pytest.raises(gw.InputError, match="--alphabet or --wild-type"):
        gw.fix_gauge(weights, "zero-sum")
    close(gw.fix_gauge(weights, gw.Gauge.named("zero-sum", wild_type="AA"))["1=A"], -3)
    close(gw.fix_gauge(weights, "zero-sum", alphabet="dna")["constant"], 6)


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize(
    ("options", "lam", "pi"),
    [
        ([], math.inf, [1 / 3] * 3),
        (["--lambda", 2, "--pi", "A=0.2,B=0.3,C=0.5"], 2, [0.2, 0.3, 0.5]),
        (["--wild-type", "BBB"], math.inf, [0, 1, 0]),
    ],
)
def test_fix_gauge_command(tmp_path, options, lam, pi):
    space = cases.space_of([3, 3, 3])
    values, table = random_weights(space, 2, np.random.default_rng(0))
    table.add_prefix("draw").assign(sd=1, remarks="checked").to_csv(
        tmp_path / "w.csv", index_label="feature"
    )
    fixed = command("fix-gauge", tmp_path / "w.csv", *options).set_index("feature")
    assert list(fixed) == ["draw0", "draw1", "draw2", "gauge"]
    expected = cases.projection(space, lam, [pi] * 3) @ values
    close(fixed.iloc[:, :3].reindex(cases.labels(space), fill_value=0), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("feature,weight\n1=A,1\n1=C,\n", "not a finite number"),
        ("feature,weight\n1=A,1\n1=A,2\n1=C,2\n", "more than once"),
        ("feature,weight\n1=A,1\n1=C,1\nA1C,2\n", "Cannot read the feature 'A1C'"),
        ("feature,weight\n1=A,1\n1=C,1\n1=A 1=C,2\n", "position 1 twice"),
        ("feature,a,b\n1=A,1,#DIV/0!\n1=C,1,#DIV/0!\n", "not a number"),
        ("name,weight\n1=A,1\n", "no column 'feature'"),
        ("feature,sd\n1=A,1\n", "no column of weights"),
        ("feature,mean,log10_scale\n1=A,1,-400\n", "scale of their own"),
    ],
)
def test_fix_gauge_command_names_the_fault(tmp_path, text, cause):
    (tmp_path / "w.csv").write_text(text)
    result = CliRunner().invoke(main, ["fix-gauge", str(tmp_path / "w.csv")])
    assert result.exit_code == 2
    assert cause in result.stderr


def test_commands_on_a_saved_fit(tmp_path):
    space, path = cases.space_of([3, 3, 3]), tmp_path / "fit.nc"
    fit, mean, _ = cases.fitted(space, "jenga", np.random.default_rng(0))
    gw.save(fit, path)
    weights = command("weights", path, "--gauge", "zero-sum", "--max-order", 3)
    expected = brute.function_to_weights(space, math.inf, [[1 / 3] * 3] * 3) @ mean
    close(weights.set_index("feature")["mean"][cases.labels(space)], expected)
    f = mean.reshape(3, 3, 3)
    close(command("effects", path, "A1C", "--background", "ABB")["mean"], f[2, 1, 1] - f[0, 1, 1])
    close(command("effects", path, "A1C", "--background", "average")["mean"], np.mean(f[2] - f[0]))
    close(command("variance", path)["mean"], fit.variance_shares()["mean"])
    weights.to_csv(tmp_path / "w.csv", index=False)
    fixed = command("fix-gauge", tmp_path / "w.csv", "--wild-type", "ABB").set_index("feature")
    close(fixed["mean"][["constant", "1=C"]], [f[0, 1, 1], f[2, 1, 1] - f[0, 1, 1]])
