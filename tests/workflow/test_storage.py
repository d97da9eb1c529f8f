"""A saved fit holds all that is needed, and a bad file says what is wrong with it."""

import json
from dataclasses import replace
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import simulate
import xarray as xr
from numpy.testing import assert_allclose

import gaugewise as gw
from gaugewise.storage import FORMAT_VERSION, data_hash

SAVED = Path(__file__).parent / "saved"


def same_answers(fit, other):
    pd.testing.assert_frame_equal(other.weights(), fit.weights(), atol=1e-9)
    pd.testing.assert_frame_equal(other.predict(fit.data), fit.predict(fit.data), atol=1e-9)
    assert repr(other) == repr(fit)
    assert other.data.notes == fit.data.notes


@pytest.mark.parametrize(
    "kernel", ["auto", "pairwise", "additive+geometric", gw.families.GNK([[1, 3], [2]])]
)
def test_a_closed_form_fit_comes_back_whole(tmp_path, kernel):
    fit = gw.fit(
        replace(simulate.table(reported=True)[0], notes=("A note.",)), kernel, {"mean": 0.5}, seed=4
    )
    gw.save(fit, tmp_path / "fit.nc")
    same_answers(fit, gw.load(tmp_path / "fit.nc"))
    record = gw.provenance(tmp_path / "fit.nc")
    assert (record["options"]["seed"], record["options"]["fix"]) == (4, {"mean": 0.5})
    assert record["versions"]["numpy"] == np.__version__
    assert record["data_sha256"] == data_hash(fit.data) != data_hash(fit.data.take(slice(1, None)))


def test_categories_conditions_and_counts_come_back(tmp_path):
    rng, space = (
        np.random.default_rng(0),
        gw.Space([["NA", "0011", "é/$array"], "+-"], ["a b", "<c>"]),
    )
    data = gw.Measurements.from_codes(
        space, space.all_codes()[rng.integers(6, size=40)], rng.normal(size=40)
    )
    data = simulate.assay("beta-binomial", data, data.y, rng)
    data = replace(data, columns={**data.columns, "background": np.array(["x", "yy"] * 20)})
    fit = gw.fit(data, "geometric", model="beta-binomial")
    gw.save(fit, tmp_path / "fit.nc")
    same_answers(fit, loaded := gw.load(tmp_path / "fit.nc"))
    assert loaded.space == space
    assert loaded.data.columns["background"].tolist() == ["x", "yy"] * 20


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.nc")), ids=lambda path: path.stem)
def test_fits_saved_by_earlier_versions_still_open(path, tmp_path):
    fit, expected = gw.load(path), json.loads(path.with_suffix(".json").read_text())
    assert_allclose(fit.weights("zero-sum")[["mean", "sd"]], expected["weights"], atol=1e-7)
    assert_allclose(
        fit.predict(fit.data)[["mean", "sd_observed"]], expected["predictions"], atol=1e-7
    )
    gw.save(fit, tmp_path / "again.nc")
    same_answers(fit, gw.load(tmp_path / "again.nc"))


def test_each_kind_of_fit_is_kept_for_the_current_format():
    kinds = {gw.provenance(path)["kind"] for path in SAVED.glob(f"v{FORMAT_VERSION}-*.nc")}
    assert kinds == {"closed-form", "laplace", "sampled"}


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_takes_a_sampled_file_and_its_tree_as_they_are():
    path = SAVED / "v1-sampled.nc"
    for tree in (xr.load_datatree(path), gw.load(path).tree):
        assert "weights[1=A]" in az.summary(tree, var_names=["weights"]).index
    assert np.isfinite(az.loo(tree).elpd)


def damage(path, kind):
    content = path.read_bytes()
    if kind == "truncated":
        path.write_bytes(content[: len(content) // 2])
    elif kind == "text":
        path.write_text("sequence,y\nA,1\n")
    elif kind == "foreign":
        xr.Dataset({"a": ("x", [1])}).to_netcdf(path, engine="h5netcdf")
    elif kind == "missing":
        path.unlink()
    elif kind == "flipped":
        at = content.index(gw.load(path).prior.kernel.factors.tobytes()[:32]) + 9
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
    else:
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = FORMAT_VERSION + 1


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("truncated", "is truncated"),
        ("text", "not a gaugewise fit"),
        ("foreign", "a netCDF file, but not a gaugewise fit"),
        ("missing", "no such file"),
        ("flipped", "damaged"),
        ("newer", "from a newer gaugewise"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(tmp_path, kind, message):
    gw.save(gw.fit(simulate.table(n=20)[0], "geometric"), path := tmp_path / "fit.nc")
    damage(path, kind)
    with pytest.raises(gw.InputError, match=message):
        gw.load(path)
