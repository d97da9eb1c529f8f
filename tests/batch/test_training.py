"""Contact training on a cluster."""

import pytest
from click.testing import CliRunner
from contacts.contact_cases import rows_of, write_pdb
from numpy.testing import assert_allclose

from gaugewise import contacts
from gaugewise.cli import main


@pytest.mark.slow
def test_training_on_dask_equals_serial(tmp_path, cluster, monkeypatch):
    (folder := tmp_path / "families").mkdir()
    for seed in range(2):
        alignment, structure = contacts.simulate_family(24, 400, seed=seed)
        (folder / f"f{seed}.aln").write_text("\n".join(rows_of(alignment)))
        write_pdb(folder / f"f{seed}.pdb", {"A": (alignment.query, structure.coordinates)})
    (folder / "index.csv").write_text("id\nf0\nf1\n")
    monkeypatch.chdir(tmp_path)  # The workers stay where they are.
    command = ["contacts", "train", "families", "--folds=2", "--stages=0", "--trees=5"]
    found = []
    for out, flags in (("dask.json.gz", ["--scheduler", cluster]), ("serial.json.gz", [])):
        result = CliRunner().invoke(main, [*command, "--components=2", "--out", out, *flags])
        assert result.exit_code == 0, result.output
        found.append(contacts.predict(alignment, out).probability)
    assert_allclose(*found, atol=1e-3)
