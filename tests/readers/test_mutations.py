"""Mutation lists and their reference."""

import pytest

from gaugewise.core.errors import InputError, LimitError
from gaugewise.core.readers import read_measurements

PROTEIN = "MKTWDE"
GENE = "ATGCCA"


def mutants(*lists, **options):
    return read_measurements({"mutant": lists, "y": range(len(lists))}, **options)


@pytest.mark.parametrize(
    ("written", "sequence"),
    [
        *((f"K2E{mark}W4F", "METFDE") for mark in (":", " ", ",", ", ", ";", "/", "+", "-", "_")),
        ("w4f:k2e", "METFDE"),
        ("K2E K2E", "METWDE"),
        ("2E", "METWDE"),
        ("Lys2Glu", "METWDE"),
        ("p.K2E", "METWDE"),
        ("p.(Lys2Glu)", "METWDE"),
        ("NP_000001.1:p.Lys2Glu", "METWDE"),
        ("p.[Lys2Glu;Trp4Phe]", "METFDE"),
        ("p.Lys2_Thr3delinsGluIle", "MEIWDE"),
        *((stop, "MKT*DE") for stop in ("W4*", "p.Trp4Ter", "p.Trp4*")),
        *((gap, "MKT-DE") for gap in ("W4-", "p.Trp4del", "W4del")),
        *((same, PROTEIN) for same in ("", "WT", "_wt", "_sy", "p.=", "p.(=)", "p.Asp5=", "D5D")),
    ],
)
def test_protein_notation(written, sequence):
    assert mutants(written, "E6Q", wild_type=PROTEIN).sequences == [sequence, "MKTWDQ"]


@pytest.mark.parametrize(
    ("written", "sequence"),
    [
        ("T2G", "AGGCCA"),
        ("c.2T>G", "AGGCCA"),
        ("n.[2T>G;4C>A]", "AGGACA"),
        ("c.2_4delinsGCA", "AGCACA"),
        ("c.[1A>C;3_4delinsTT]", "CTTTCA"),
        ("c.3del", "AT-CCA"),
        ("n.5=", GENE),
        ("c.=", GENE),
    ],
)
def test_nucleotide_notation(written, sequence):
    assert mutants(written, "A6T", wild_type=GENE).sequences == [sequence, "ATGCCT"]


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ("p.Lys2_Thr3insAla", "an insertion"),
        ("p.Lys2_Trp4del", "an insertion"),
        ("p.Lys2dup", "an insertion"),
        ("p.Lys2GlufsTer5", "an insertion"),
        ("p.Lys2delinsGluIle", "an insertion"),
        ("p.[Lys2Glu;Thr3?]", "an unknown letter"),
        ("p.Lys2???", "an unknown letter"),
        ("K2X", "an unknown letter"),
    ],
)
def test_rows_without_a_place_are_left_out_and_counted(written, reason):
    data = mutants("E6Q", written, "D5N")
    assert (data.sequences, data.y.tolist()) == (["DQ", "NE"], [0, 2])
    assert any(note.startswith(f"Left out 1 row with {reason}") for note in data.notes)


def test_stops_and_deletions_can_be_left_out():
    data = mutants("E6Q", "W4*", "W4-", "D5N", drop="stops,deletions")
    assert data.space == mutants("E6Q", "D5N").space
    assert data.y.tolist() == [0, 3]
    table = {"sequence": ["MK", "M*", "ME"], "y": [1, 2, 3]}
    assert read_measurements(table, drop="stops").space.width == 20
    assert read_measurements(table, alphabet="protein").sequences == table["sequence"]


def test_a_few_mutations_among_many_wild_types_are_noticed():
    data = read_measurements((["_wt"] * 999 + ["p.Lys2Glu"], range(1000)))
    assert data.sequences[-2:] == ["K", "E"]


def test_amino_acids_that_are_also_nucleotides_stay_protein(read):
    assert read("aa_substitutions,func_score\nA1G,1\nT2C,2\n").space.width == 20


def test_the_users_numbering_is_kept():
    assert mutants("D330N", "K24E:W9F").space.positions == (9, 24, 330)
    assert mutants("K1E", wild_type=PROTEIN, first_position=0).space.positions == tuple(range(6))
    spliced = mutants("c.*5A>T", "c.89-2A>G", "c.88+1G>A", "c.-3C>T", "c.89T>A")
    assert spliced.space.positions == (-3, "88+1", "89-2", 89, "*5")
    promoter = mutants("n.-1T>A", "n.1G>A", wild_type=GENE, first_position=-2)
    assert promoter.space.positions == (-2, -1, 1, 2, 3, 4)
    plain = read_measurements([("AC", 1), ("GT", 2)], first_position=39)
    assert plain.space.positions == (39, 40)


def test_the_reference_can_be_a_file(write):
    for text in (">wt\r\nmkt\r\nWDE*\r\n", "; made by hand\n>wt\nMKTWDE", "MKTWDE\n"):
        assert mutants("K2E", wild_type=write(text, "wt.fa")).sequences == ["METWDE"]
    with pytest.raises(InputError, match="has 2 sequences"):
        mutants("K2E", wild_type=str(write(">a\nMK\n>b\nMK\n", "two.fa")))
    with pytest.raises(InputError, match="no such file"):
        mutants("K2E", wild_type="absent.fasta")


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        (["K12E", "W14F"], {"wild_type": PROTEIN}, r"offset of \+10.*--first-position 11"),
        (["K1E", "W3F"], {"wild_type": PROTEIN}, "offset of -1.*--first-position 0"),
        (["K2E", "A4F"], {"wild_type": PROTEIN}, "'A4F' in row 2 has A .* has W there.*ions.$"),
        (["K2E", "D5N", "p.Ala4?"], {"wild_type": PROTEIN}, r"'p.Ala4\?' in row 3 has A"),
        (["K2E", "9F"], {"wild_type": PROTEIN}, "'9F' in row 2 does not fit"),
        (["K2E", "A2F"], {}, "'A2F' in row 2 has A at position 2.*'K2E' in row 1 has K"),
        (["K2E", "K2E:K2F"], {}, "row 2 give position 2 two different letters"),
        (["K2E", "W4F", "hello"], {}, "'hello' in row 3 cannot be read"),
        (["p.Lys2Glu", "p.Trp4B"], {}, "'p.Trp4B' in row 2 does not fit"),
        (["c.1A>T", "c.4_5delinsGC"], {}, "row 2 changes position 4.*--wild-type"),
        (["p.Lys2Glu", "c.1A>T"], {}, "mixes protein and nucleotide"),
        (["K2E", "K2?", "W4?"], {}, "too small"),
        (["WT", "WT"], {}, "No row has a mutation"),
    ],
)
def test_bad_mutations_get_a_message_that_names_the_cause(lists, options, message):
    with pytest.raises(InputError, match=message):
        mutants(*lists, **options)


def test_conditions_may_have_their_own_wild_types(read):
    text = "mutant,y,condition\nK2E,1,a\nW4F,2,a\nR2E,3,b\nW4F,4,b\n,5,b\n"
    data = read(text, keep_conditions=True)
    assert data.sequences == ["EW", "KF", "EW", "RF", "RW"]
    assert data.columns["background"].tolist() == ["", "", "2=R", "2=R", "2=R"]
    with pytest.raises(InputError, match="'R2E' in line 4"):
        read(text, pool_conditions=True)


def test_a_library_too_large_to_hold_is_refused(monkeypatch):
    monkeypatch.setenv("GAUGEWISE_MEMORY_GB", "0.001")
    with pytest.raises(LimitError, match="1,000 sequences of length 600"):
        mutants(*["K2E"] * 1000, wild_type=PROTEIN * 100)
