import gzip
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from contacts.contact_cases import rows_of, write_pdb
from scipy.special import logit

from gaugewise import contacts
from gaugewise.analytic.contacts.metrics import calibration_error
from gaugewise.analytic.contacts.training import assign_folds
from gaugewise.cli import main
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge


def run(*arguments):
    result = CliRunner().invoke(main, ["contacts", *map(str, arguments)])
    assert result.exit_code == 0, (result.output, result.exception)
    return result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    for k in range(5):
        # The block Hessians need many more rows than a site has couplings.
        alignment, structure = contacts.simulate_family(30, 4000, seed=k)
        (folder / f"f{k}.aln").write_text("\n".join(rows_of(alignment)))
        write_pdb(folder / f"f{k}.pdb", {"A": (alignment.query, structure.coordinates)})
    (folder / "index.csv").write_text("id,split\nf0,test\nf1,train\nf2,train\nf3,train\nf4,train\n")
    return folder


@pytest.fixture(scope="module")
def prediction(folder):
    return contacts.predict(folder / "f0.aln")


def test_predict_writes_a_table_a_map_and_casp_format(folder, tmp_path):
    out, plot, rr = (tmp_path / name for name in ("c.csv", "c.png", "c.rr"))
    options = ["--structure", folder / "f0.pdb", "--distances", "--plot", plot, "--rr", rr]
    assert "effective depth 4,000" in run("predict", folder / "f0.aln", "--out", out, *options)
    table = pd.read_csv(out)
    assert list(table)[:4] == ["i", "j", "probability", "apc"]
    assert (len(table), table.i.min(), table.j.max()) == (435, 1, 30)
    distant = table[table.j - table.i >= 6]
    top = distant.nlargest(15, "probability")
    assert (top.structure_distance < 8).mean() > 0.9
    assert top.distance_mean.mean() < distant.distance_mean.mean()
    assert table.distance_mean.between(table.distance_lower, table.distance_upper).all()
    lines = rr.read_text().splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("PFRMAT RR", "END", len(distant) + 6)
    assert lines[5].startswith(f"{top.i.iloc[0]} {top.j.iloc[0]} 0 8 ")
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_an_output_may_replace_an_earlier_one_but_no_familys_file(folder, tmp_path):
    for name in ("f0.aln", "f0.pdb", "f1.pdb"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    (tmp_path / "index.csv").write_text("id,split\nf0,test\nf1,train\n")
    (tmp_path / "scores.csv").write_text("earlier")
    run("evaluate", tmp_path, "--out", tmp_path / "scores.csv")
    assert "f0" in (tmp_path / "scores.csv").read_text()
    for name in ("index.csv", "f1.pdb"):
        line = ["contacts", "evaluate", str(tmp_path), "--out", str(tmp_path / name)]
        assert "also an input" in CliRunner().invoke(main, line).output


def test_the_posterior_column_is_bayes_rule(prediction):
    table = prediction.table(min_separation=6)
    gain = logit(table.posterior) - logit(table.prior)
    assert gain.to_numpy() == pytest.approx(table.log_bayes_factor.to_numpy(), abs=1e-6)


def test_couplings_in_one_gauge_are_contrasts_of_those_in_another(prediction):
    zero_sum = prediction.couplings(3, 9)["mean"].to_numpy().reshape(20, 20)
    assert np.r_[zero_sum.sum(axis=0), zero_sum.sum(axis=1)] == pytest.approx(0, abs=1e-9)
    a, b = prediction.alignment.codes[0, [2, 8]]
    epistasis = zero_sum - zero_sum[[a]] - zero_sum[:, [b]] + zero_sum[a, b]
    table = prediction.couplings(9, 3, Gauge.wild_type())
    expected = np.delete(np.delete(epistasis, a, 0), b, 1).ravel()
    assert table["mean"].to_numpy() == pytest.approx(expected)
    with pytest.raises(InputError, match="finite lambda"):
        prediction.couplings(3, 9, Gauge.lambda_pi(2))


@pytest.mark.parametrize(
    "rows", [["MK", "ML"], ["MKVXLWEDRS", "MRV-LWEDKS", "-KI-LFEERT"], ["MKVLWEDRS", "---------"]]
)
def test_tiny_alignments_and_empty_columns_give_probabilities(rows):
    table = contacts.predict(contacts.alignment_of(rows)).table(distances=True)
    assert np.isfinite(table.to_numpy()).all()
    if "X" in rows[0]:
        empty = table[(table.i == 4) | (table.j == 4)]
        assert empty.posterior.to_numpy() == pytest.approx(empty.prior.to_numpy())


def test_rna_gets_scores_and_no_probability():
    table = contacts.predict(contacts.simulate_family(20, 200, "rna")[0]).table()
    assert table.probability.isna().all()
    assert table.apc.std() > 0


def test_trained_parameters_predict_an_unseen_family(folder, tmp_path):
    saved, scores = tmp_path / "p.json.gz", tmp_path / "scores.csv"
    run("train", folder, "--out", saved, "--folds", 2, "--stages", 1, "--trees", 40)
    run("evaluate", folder, "--parameters", saved, "--out", scores)
    precision = pd.read_csv(scores, index_col="score")["sep6_L2"]
    assert min(precision["probability"], precision["posterior"]) > 0.9 > 0.6 > precision["prior"]
    with ThreadPoolExecutor(2) as pool:
        settings = contacts.Settings(folds=2, stages=1, trees=40)
        again = contacts.train(contacts.read_families(folder, "train"), settings, pool)
    assert again.stages == contacts.Parameters.load(saved).stages

    content = gzip.decompress(saved.read_bytes())
    for old, new, message in [(b'": 1,', b'": 9,', "format is 9"), (b"Tree=1", b"?", "checksum")]:
        saved.write_bytes(gzip.compress(content.replace(old, new, 1)))
        with pytest.raises(InputError, match=message):
            contacts.Parameters.load(saved)


def test_a_group_is_never_split_between_folds():
    folds = assign_folds(list("abcdabcd"), 2, np.random.default_rng(0))
    assert (folds[:4].tolist(), folds.sum()) == (folds[4:].tolist(), 4)


def test_calibration_error_weights_bins_by_their_size():
    probabilities = np.array([0.05, 0.25, 0.25, 0.25, 0.25, 0.95])
    assert calibration_error(probabilities, np.array([1, 1, 0, 0, 0, 0], bool)) == pytest.approx(
        0.19
    )


@pytest.mark.slow
def test_prediction_imports_no_sampler_or_plotting(folder):
    script = (
        "import sys; from gaugewise import contacts; contacts.contact_table(sys.argv[1]);"
        "assert not {'pymc', 'pytensor', 'arviz', 'matplotlib', 'xarray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, folder / "f0.aln"], check=True)
