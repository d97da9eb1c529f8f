import contextlib
import gzip

import gemmi
import numpy as np
import pytest
from contacts.contact_cases import rows_of, write_pdb
from hypothesis import given
from hypothesis import strategies as st

from gaugewise.core.contacts.readers import alignment_of, read_alignment
from gaugewise.core.contacts.structures import read_structure
from gaugewise.core.errors import InputError, LimitError

ROWS = ["MKVLW", "MR-LW", "-KVIF"]
FILES = {
    "lines": "MKVLW\nMR-LW\n-KVIF\n",
    "fasta": ">q\nMK-V\nLW\n>a\nMRA-LW\n>a\n-K-VIF\n",
    "lower": ">q\nmkvlw\n>a\nmr-lw\n>b\n-kvif\n",
    "a3m": "#5\t1\n>ss_pred\nCCHHC\n>q\nMKVLW\n>a\nMRaa-LW\n>b\n-KVIFg\n\0",
    "a2m": ">q\nMK..VLW\n>a\nMRaa-LW\n>b\n-K..VIF\n",
    "stockholm": "# STOCKHOLM 1.0\nq MK.\na MRA\n#=GC RF xx.\nb .K.\n\nq VLW\na .LW\nb VIF\n//\n",
    "ambiguous": "MKVLW*\nMRXLW*\nBKVIF\n",
}
SAVES = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
    "comment": lambda text: f"# made today\n{text}".encode(),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_alignment(tmp_path, name, save):
    (tmp_path / "f").write_bytes(SAVES[save](FILES[name]))
    alignment = read_alignment(tmp_path / "f")
    assert (rows_of(alignment), alignment.space.positions) == (ROWS, (1, 2, 3, 4, 5))


def test_numbering_counts_the_querys_insertions():
    alignment = alignment_of(["mK-VlW", ".RAV.W"], first_position=10)
    assert (alignment.query, alignment.space.positions) == ("KVW", (11, 12, 14))


def test_nucleotides_are_recognised():
    assert rows_of(alignment_of(["ACGTT", "ACNUU"])) == ["ACGUU", "AC-UU"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no sequences"),
        (b">q\nMKVL\n>b\nMKV\n", "4 columns, but the record 'b' at line 3 has 3"),
        (b"MKVL\nMK1L\n", "line 2, '1' at column 3"),
        (b"----\nMKVL\n", "fewer than two"),
        (b"# STOCKHOLM 1.0\nq MKVL\n", "cut short"),
        (b"CLUSTAL W\n\nq MKVL\n", "Clustal"),
        ("MKVL".encode("utf-16"), "UTF-8"),
        (gzip.compress(b"MKVL\n" * 50)[:-9], "gzip"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_alignment(tmp_path / "f")


def test_a_file_past_the_budget_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("GAUGEWISE_MEMORY_GB", "0.001")
    (tmp_path / "f").write_bytes(gzip.compress(b"MKVL\n" * 100_000))
    with pytest.raises(LimitError):
        read_alignment(tmp_path / "f")


@given(st.sampled_from(list(FILES)), st.integers(0, 60), st.integers(0, 9), st.binary(max_size=4))
def test_damaged_files_give_an_alignment_or_our_error(tmp_path, name, at, lost, junk):
    content = FILES[name].encode()
    (tmp_path / "f").write_bytes(content[:at] + junk + content[at + lost :])
    with contextlib.suppress(InputError):
        alignment = read_alignment(tmp_path / "f")
        assert alignment.length >= 2
        assert np.isfinite(alignment.independent_fields).all()


QUERY = "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ"


@pytest.mark.parametrize("suffix", ["pdb", "cif"])
def test_a_structure_is_matched_by_alignment(tmp_path, suffix):
    points = np.random.default_rng(0).normal(0, 9, (len(QUERY), 3))
    resolved = np.r_[:10, 14 : len(QUERY)]
    tagged = "GSHHHH" + "".join(np.array(list(QUERY))[resolved])
    chains = {"A": ("W" * 30, points[:30]), "B": (tagged, np.r_[points[:6], points[resolved]])}
    path = write_pdb(tmp_path / "s.pdb", chains)
    if suffix == "cif":
        gemmi.read_pdb(str(path)).make_mmcif_document().write_file(str(path := tmp_path / "s.cif"))
    structure = read_structure(path, alignment_of([QUERY]))
    assert (structure.chain, structure.identity) == ("B", 1)
    assert structure.coordinates[resolved] == pytest.approx(points[resolved], abs=1e-3)
    assert np.isnan(structure.coordinates[10:14]).all()
    with pytest.raises(InputError, match="does not match the query"):
        read_structure(path, alignment_of([QUERY]), chain="A")


@pytest.mark.parametrize("content", ["", "not a structure\n", "data_x\nloop_\n_a.b\n_a.c\n1\n"])
def test_a_file_that_is_no_structure_is_refused(tmp_path, content):
    (tmp_path / "s.pdb").write_text(content)
    with pytest.raises(InputError, match="PDB or mmCIF"):
        read_structure(tmp_path / "s.pdb", alignment_of([QUERY]))
