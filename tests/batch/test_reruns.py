"""Names, skipping and outcomes. The workers are threads here, which start at once."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from filelock import FileLock

import gaugewise as gw
from gaugewise.batch import jobs, pools
from gaugewise.batch.naming import output_names
from gaugewise.batch.running import run
from gaugewise.cli import main

FIXED = {"kernel": "geometric", "fix": {"beta": 0.6, "variance": 1, "noise_var": 0.1, "mean": 0}}


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    monkeypatch.setattr(pools, "LocalWorkers", lambda count: ThreadPoolExecutor(1))


def copy(source, target):
    target.write_bytes(source.read_bytes())
    return []


COPY = jobs.Job(copy, ".csv", {})


def test_a_rerun_redoes_exactly_what_changed(table, tmp_path, monkeypatch):
    files, out = [table("a.csv"), table("b.csv", 1)], tmp_path / "out"
    wild_type = tmp_path / "wt.fasta"
    wild_type.write_text(">wt\nACGT\n")

    def statuses(**options):
        return list(gw.batch.fit(files, out, wild_type=wild_type, **FIXED, **options)["status"])

    assert statuses() == ["done", "done"]
    files[0].touch()
    assert statuses(seed=0) == ["skipped", "skipped"]
    table("a.csv", 2)
    assert statuses() == ["done", "skipped"]
    assert gw.load(out / "a.nc").data.y == pytest.approx(pd.read_csv(files[0])["y"])
    damaged = bytearray((out / "b.nc").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (out / "b.nc").write_bytes(damaged)
    assert statuses() == ["skipped", "done"]
    (out / "a.nc").unlink()
    assert statuses() == ["done", "skipped"]
    wild_type.write_text(">wt\nACGA\n")
    assert statuses() == ["done", "done"]
    assert statuses(seed=1) == ["done", "done"]
    monkeypatch.setattr(jobs.metadata, "version", lambda name: "99")
    assert statuses(seed=1) == ["done", "done"]


def test_bad_files_fail_alone_and_set_the_exit_status(table, tmp_path):
    good, bad, out = table("good.csv"), tmp_path / "=bad.csv", tmp_path / "out"
    bad.write_text("sequence,y\n")
    command = ["batch", "fit", "--out", str(out), "--kernel", "additive"]
    files = map(str, [bad, tmp_path / "absent.csv", tmp_path, good, good])
    result = CliRunner().invoke(main, [*command, *files])
    summary = pd.read_csv(out / "summary.csv")
    assert result.exit_code == 1
    assert list(summary["status"]) == ["failed", "failed", "failed", "done"]
    assert "no such file" in summary["error"][1]
    assert sorted(path.name for path in out.iterdir()) == [".gaugewise", "good.nc", "summary.csv"]
    assert CliRunner().invoke(main, [*command, str(good)]).exit_code == 0
    assert list(gw.batch.fit(good, out, kernel="additive")["status"]) == ["skipped"]

    earlier = (out / "good.nc").read_bytes()
    good.write_text("sequence,y\n")
    assert "earlier run" in gw.batch.fit(good, out, kernel="additive")["notes"][0]
    assert (out / "good.nc").read_bytes() == earlier


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": "jenag"}, "Unknown kernel"),
        ({"kernal": "jenga"}, "not an option"),
        ({"wild_type": "absent.fasta"}, "no such file"),
        ({"workers": 0}, "at least 1"),
        ({"workers": 2, "scheduler": "unused"}, "only one"),
    ],
)
def test_bad_options_are_refused_before_any_work(table, tmp_path, options, cause):
    with pytest.raises(gw.InputError, match=cause):
        gw.batch.fit(table("a.csv"), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "names",
    [
        {"/p/a/x.csv": "a_x.nc", "/p/b/x.csv": "b_x.nc", "/p/b/y.csv.gz": "y.nc"},
        {"/a/r/x.csv": "a_r_x.nc", "/b/r/x.csv": "b_r_x.nc"},
        {"/p/x.csv": "x.nc", "/p/x.tsv": "x_tsv.nc"},
        {"/p/X.csv": "X.nc", "/p/x.csv": "x_csv.nc"},
        {"/a/x.csv": "a_x_csv.nc", "/b/x.csv": "b_x.nc", "/c/a_x.csv": "a_x.nc"},
    ],
)
def test_namesakes_are_told_apart_in_any_order(names):
    expected = {Path(source): name for source, name in names.items()}
    assert output_names(list(expected), ".nc", {}, []) == expected
    assert output_names(list(expected)[::-1], ".nc", {}, []) == expected


def test_namesakes_keep_their_outputs_across_other_lists(table, tmp_path):
    first, second, out = table("a/x.csv"), table("b/x.csv", 1), tmp_path / "out"
    assert list(run(COPY, [first], out)["output"]) == ["x.csv"]
    assert list(run(COPY, [second], out)["output"]) == ["b_x.csv"]
    both = run(COPY, [second, first], out)
    assert list(both["output"] + " " + both["status"]) == ["b_x.csv skipped", "x.csv skipped"]
    assert (out / "x.csv").read_bytes() == first.read_bytes()
    first.parent.rename(tmp_path / "moved")
    moved = run(COPY, [tmp_path / "moved/x.csv"], out)
    assert list(moved["output"] + " " + moved["status"]) == ["x.csv skipped"]


def test_no_output_replaces_an_input_the_summary_or_a_strangers_file(table, tmp_path):
    files = [table("x.csv"), table("in/summary.tsv", 1), table("in/y.tsv", 2)]
    before = {path: path.read_bytes() for path in [*files, table("y.csv", 3)]}
    summary = run(COPY, files, tmp_path)
    assert list(summary["output"]) == ["x_csv.csv", "summary_tsv.csv", "y_tsv.csv"]
    # An earlier output that is now an input is safe too.
    before[tmp_path / "y_tsv.csv"] = before.pop(files[2])
    table("in/y.tsv", 4)
    again = run(COPY, [files[2], tmp_path / "y_tsv.csv", tmp_path / "summary.csv"], tmp_path)
    assert list(again["status"]) == ["done", "done"]
    assert {path: path.read_bytes() for path in before} == before

    own = table("other/summary.csv")
    for inputs, cause in (([own], "also an input"), (files, "not a batch's summary")):
        with pytest.raises(gw.InputError, match=cause):
            run(COPY, inputs, own.parent)
    assert own.read_text().startswith("sequence,y")


def test_two_runs_cannot_share_a_folder(table, tmp_path):
    run(COPY, table("a.csv"), tmp_path / "out")
    lock = FileLock(tmp_path / "out/.gaugewise/lock")
    with lock, pytest.raises(gw.InputError, match="Another batch"):
        run(COPY, table("a.csv"), tmp_path / "out")


def test_an_input_that_changes_meanwhile_is_not_recorded(table, tmp_path):
    def meddle(source, target):
        source.write_text("changed")
        return copy(source, target)

    summary = run(jobs.Job(meddle, ".csv", {}), table("a.csv"), tmp_path / "out")
    assert "changed while" in summary["error"][0]
    assert not (tmp_path / "out/a.csv").exists()


def test_contacts_are_those_of_the_single_command(tmp_path):
    alignment, _ = gw.contacts.simulate_family(length=16)
    path, letters = tmp_path / "family.aln", "".join(alignment.space.alphabets[0]) + "-"
    path.write_text("\n".join("".join(letters[c] for c in row) for row in alignment.codes[:150]))
    options = [str(path), "--min-separation", "3", "--first-position", "5", "--distances", "--out"]
    for command, out in (("contacts predict", "one.csv"), ("batch contacts", "out")):
        result = CliRunner().invoke(main, [*command.split(), *options, str(tmp_path / out)])
        assert result.exit_code == 0, result.output
    expected = pd.read_csv(tmp_path / "one.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/family.csv"), expected)
