"""The command line's contract."""

import io
import subprocess
import sys

import brute
import numpy as np
import pandas as pd
import pytest
import simulate
from click.testing import CliRunner
from numpy.testing import assert_allclose

import gaugewise as gw
from gaugewise.cli import main

FIXED = "--kernel geometric --fix beta=0.6 --fix variance=1 --fix noise_var=0.1 --fix mean=0"


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def table(line):
    return pd.read_csv(io.StringIO(run(line).stdout), keep_default_na=False)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, _ = simulate.table()
    pd.DataFrame({"sequence": data.sequences, "y": data.y}).to_csv("data.csv", index=False)
    return data


def test_fit_predict_and_weights_give_the_model_that_the_options_state(data):
    run(f"fit data.csv --out fit.nc {FIXED}")
    matrix = brute.pairwise_matrix(data.space, lambda x, y: 0.6 ** np.not_equal(x, y).sum())
    prior = gw.Prior(gw.ProductKernel.geometric(data.space, 0.6), 0.1)
    mean, covariance, _ = brute.posterior(matrix, data.codes @ [16, 4, 1], data, prior)
    pd.DataFrame({"sequence": ["TTT", "aac", "TTT"]}).to_csv("new.csv", index=False)
    run("predict fit.nc new.csv --out got.csv")
    got, cells = pd.read_csv("got.csv"), [63, 1, 63]
    assert list(got) == ["sequence", "mean", "sd", "sd_observed"]
    assert_allclose(got["mean"], mean[cells])
    assert_allclose(got["sd_observed"] ** 2, np.diag(covariance)[cells] + 0.1)

    weights = table("weights fit.nc --gauge lambda-pi --lambda 2 --pi A=0.4,C=0.6 --max-order 3")
    assert list(weights)[:7] == ["feature", "order", "mean", "sd", "lower", "upper", "scale"]
    expected = brute.function_to_weights(data.space, 2, [np.array([0.4, 0.6, 0, 0])] * 3) @ mean
    labels = gw.Features.kronecker_order(data.space).labels
    assert_allclose(weights.set_index("feature")["mean"][labels], expected, atol=1e-10)
    assert labels[:2] + labels[-1:] == ["constant", "3=A", "1=T 2=T 3=T"]


def test_sd_observed_uses_the_inputs_variance_or_else_the_training_mean(data):
    variances = np.linspace(0, 0.4, len(data))
    pd.read_csv("data.csv").assign(y_var=variances).to_csv("data.csv", index=False)
    run(f"fit data.csv --out fit.nc {FIXED} --fix y_var_scale=2")
    for columns, noise in (({}, 0.5), ({"y_var": [3.0]}, 6.1)):
        pd.DataFrame({"sequence": ["AAA"], **columns}).to_csv("new.csv", index=False)
        got = table("predict fit.nc new.csv")
        assert (got["sd_observed"] ** 2 - got["sd"] ** 2).item() == pytest.approx(noise)


def test_the_other_questions_match_python():
    run("fit data.csv --out fit.nc --kernel jenga")
    fit = gw.load("fit.nc")
    assert_allclose(
        table("sensitivities fit.nc")["site_sensitivity"], gw.sensitivities(fit)["site_sensitivity"]
    )
    assert (
        table("rank fit.nc --by upper --top 3")["sequence"].tolist()
        == gw.rank(fit, by="upper", top=3)["sequence"].tolist()
    )
    assert (
        str(gw.cross_validate(fit, "leave-one-out"))
        in run("cross-validate fit.nc --method leave-one-out").stdout
    )
    assert "needs a wild type" in run("weights fit.nc --gauge wild-type", 2).stderr
    assert "Only a sampled fit" in run("diagnose fit.nc", 2).stderr


def test_sample_validate_and_diagnose_exit_as_documented(monkeypatch):
    assert "Verdict: agree" in run(f"validate data.csv {FIXED} --out both.csv").stdout
    assert {"z_mean", "z_sd"} <= set(pd.read_csv("both.csv"))
    assert "inconclusive" in run(f"validate data.csv {FIXED} --draws 12 --tune 12", 3).stdout
    assert "no closed form" in run("validate data.csv --model student-t", 2).stderr
    run(f"sample data.csv --out a.nc {FIXED} --seed 3 --gauge wild-type --wild-type CAT")
    run(f"sample data.csv --out b.nc {FIXED} --seed 3 --gauge wild-type --wild-type CAT")
    weights = table("weights a.nc")
    assert weights.equals(table("weights b.nc"))
    assert set(weights["gauge"]) == {"wild-type"}
    assert "have converged" in run("diagnose a.nc").stdout

    loadings = gw.SampledFit._sampled_part
    monkeypatch.setattr(gw.SampledFit, "_sampled_part", lambda *args: 1.1 * loadings(*args))
    assert "Verdict: disagree" in run(f"validate data.csv {FIXED}", 1).stdout


def test_several_conditions_from_the_command_line(data):
    frame = pd.read_csv("data.csv")
    pd.concat(
        [frame.assign(condition="warm"), frame.assign(condition="cold", y=frame["y"] + 5)]
    ).to_csv("data.csv", index=False)
    assert "condition" in run("fit data.csv --out fit.nc", 2).stderr
    run("fit data.csv --out fit.nc --all-conditions --kernel additive")
    got = table("predict fit.nc data.csv").groupby("condition")["mean"].mean()
    assert got["cold"] - got["warm"] == pytest.approx(5, abs=0.05)
    constants = [
        table(f"weights fit.nc --condition {c} --gauge wild-type --wild-type CAT")["mean"][0]
        for c in got.index
    ]
    assert constants[0] - constants[1] == pytest.approx(5, abs=0.1)


LONG = "sequence,y\n" + "".join(
    f"{'ACGT'[i % 4] * 15}{'ACGT'[i // 4] * 15},{i}\n" for i in range(16)
)


@pytest.mark.parametrize(
    ("text", "command", "message"),
    [
        ("sequence,y\nAC,1\nACG,2\nAA,3\nCC,1\nCA,1\n", "fit", "has length 3, not 2"),
        ("sequence,y\nACG,1\nATZ,2\nAAA,3\nCCG,1\nTTG,1\n", "fit --alphabet dna", "letter 'Z'"),
        ("sequence,y\nAC,1\nAT,high\nAA,3\nCC,1\nCA,1\n", "fit", "high"),
        (
            "sequence,y,y_var\nAC,1,1\nAT,2,-0.5\nAA,3,1\nCC,1,1\nCA,1,1\n",
            "fit",
            "cannot be negative",
        ),
        ("sequence,y\n", "fit", "empty"),
        (LONG, "fit --kernel geometric --fix beta=1.2", "Invalid kernel: beta"),
        (LONG, "fit --kernel rbf", "Unknown kernel"),
        (LONG, "fit --fix beta", "NAME=NUMBER"),
        (LONG, "sample", "too large to sample"),
        (LONG, "sample --kernel jenga --form centred", "too large to sample in the centred form"),
        (LONG, "sample --gauge flat", "Unknown gauge"),
        (LONG, "sample --gauge lambda-pi --lambda -1", "lambda must lie"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_the_output_alone(tmp_path, text, command, message):
    (tmp_path / "bad.csv").write_text(text)
    (tmp_path / "fit.nc").write_text("earlier")
    assert message in run(f"{command} bad.csv --out fit.nc", 2).stderr
    assert (tmp_path / "fit.nc").read_text() == "earlier"


def test_an_output_never_replaces_an_input():
    assert "also an input" in run("fit data.csv --out data.csv", 2).stderr
    assert "does not exist" in run("fit data.csv --out nowhere/fit.nc", 2).stderr


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from gaugewise.cli import main; main(['--help'], standalone_mode=False)", "pymc numpy"),
        ("import gaugewise.analytic.learning, gaugewise.analytic.laplace", "pymc pytensor arviz"),
        ("import gaugewise as gw; gw.fit, gw.load, gw.read_measurements", "pymc pytensor arviz"),
        ("import gaugewise.models.composed", "gaugewise.analytic"),
    ],
)
def test_imports_stay_light(code, absent):
    check = f"{code}\nimport sys; sys.exit(str(set({absent.split()}) & set(sys.modules)))"
    assert (
        subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stderr
        == "set()\n"
    )
