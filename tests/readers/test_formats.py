"""Each tool's table, its scores and counts, conditions, and factors."""

import numpy as np
import pandas as pd
import pytest

from gaugewise.core.errors import InputError
from gaugewise.core.readers import read_measurements

MAVEDB = """accession,hgvs_nt,hgvs_splice,hgvs_pro,scores.score,SE,ci_low,ci_high
urn:x#1,c.4A>G,NA,p.Lys2Glu,1.0,0.5,0.02,1.98
urn:x#2,c.8C>T,NA,p.Thr3Ile,2.0,NA,1.02,2.98
urn:x#3,c.9C>T,NA,p.Thr3=,0.0,0.25,-0.98,0.98
urn:x#4,c.5A>C,NA,p.Lys2Thr,NA,NA,NA,NA
urn:x#5,c.5A>G,NA,NA,3.0,1,1,2
"""
CONDITIONS = "sequence,y,condition\nAC,1,hot\nAC,2,cold\nGT,3,hot\n"


def noted(data):
    return " ".join(data.notes)


def test_mavedb_leaves_the_uncertainty_to_the_user(read):
    data = read(MAVEDB)
    assert (data.sequences, data.space.positions) == (["ET", "KI", "KT"], (2, 3))
    assert data.y_var is None
    assert "MaveDB" in data.notes[0]
    assert "'SE', 'ci_low', 'ci_high'" in noted(data)
    assert "Left out 1 row with no value for 'scores.score', starting at line 5" in noted(data)
    assert "Left out 1 row with no variant named, starting at line 6" in noted(data)

    assert read(MAVEDB, sd_column="se").y_var.tolist() == [0.25, 0.25, 0.0625]
    assert read(MAVEDB, variance_column="SE").y_var.tolist() == [0.5, 0.5, 0.25]
    assert read(MAVEDB, interval_columns="ci_low,ci_high").y_var == pytest.approx(0.25, rel=1e-4)


def test_the_reference_or_alphabet_picks_nucleotides_or_protein(read):
    assert read(MAVEDB, wild_type="ATGAAAACC").sequences[0] == "ATGGAAACC"
    assert read(MAVEDB, alphabet="dna").space.positions == (4, 5, 8, 9)
    assert read(MAVEDB, wild_type="MKT").sequences[0] == "MET"
    assert read(MAVEDB, wild_type="ATGAAAACCTAA", alphabet="protein").sequences[0] == "MET"


def test_proteingym_gives_the_whole_wild_type_under_its_own_numbering(read):
    text = "mutant,mutated_sequence,DMS_score,DMS_score_bin\nK12E:T13I,MEIW,1,1\nW14F,MKTF,2,0\n"
    data = read(text)
    assert data.sequences == ["MEIW", "MKTF"]
    assert data.space.positions == (11, 12, 13, 14)
    assert data.space.decode(data.wild_type) == ["MKTW"]
    with pytest.raises(InputError, match="line 3 is 'AKTF', which is not the wild type with"):
        read(text.replace("MKTF", "AKTF"))


def test_dimsum_keeps_empty_cells_in_their_columns(read):
    data = read(
        "nt_seq aa_seq Nham_aa WT indel STOP fitness1_uncorr fitness sigma\n"
        " MKT* 0 TRUE FALSE FALSE 9 0 0.5\n"
        " M*T* 1  FALSE TRUE  -2 3\n"
        " MT* 1  TRUE FALSE  -1 3\n"
    )
    assert data.sequences == ["MKT", "M*T"]
    assert (data.y.tolist(), data.y_var.tolist()) == ([0, -2], [0.25, 9])
    assert data.space.decode(data.wild_type) == ["MKT"]
    assert "Kept 1 row with a stop" in noted(data)
    assert "Left out 1 row with an insertion or deletion" in noted(data)


def test_dimsum_doubles(read):
    data = read(
        "Pos1 Pos2 WT_AA1 WT_AA2 Mut1 Mut2 fitness1 fitness2 fitness_uncorr sigma_uncorr\n"
        "2 5 K W E F 7 8 1 2\n2 3 K T R I 7 8 3 4\n"
    )
    assert (data.sequences, data.space.positions) == (["ETF", "RIW"], (2, 3, 5))
    assert (data.y.tolist(), data.y_var.tolist()) == ([1, 3], [4, 16])


def test_a_mutation_spread_over_columns(read):
    assert read("site,wildtype,mutant,score\n2,K,E,1\n3,T,I,2\n").sequences == ["ET", "KI"]
    bare = "position,mutant,score\n2,E,1\n3,I,2\n"
    assert read(bare, wild_type="MKT").sequences == ["MET", "MKI"]
    with pytest.raises(InputError, match="--wild-type"):
        read(bare)


def test_a_column_that_repeats_the_reference_is_not_the_variant(read):
    assert read("sequence,mutation,y\nMKT,K2E,1\nMKT,T3I,2\n").sequences == ["ET", "KI"]


def test_enrich2_experiment_has_a_block_of_columns_for_each_condition(read, write):
    text = (
        "condition\thot\thot\thot\tcold\tcold\tcold\n"
        "value\tSE\tepsilon\tscore\tSE\tepsilon\tscore\n"
        "_wt\t0\t0\t0\t0\t0\t0\n"
        "c.4A>G (p.Lys2Glu), c.9C>T (p.=)\t2\t0\t1\t3\t0\t5\n"
        "c.7A>G (p.Thr3Val), c.8C>T (p.Thr3Val)\tNA\tNA\tNA\t4\t0\t6\n"
    )
    with pytest.raises(InputError, match="mixes 2 conditions"):
        read(text)
    frame = pd.read_csv(write(text), sep="\t", header=[0, 1], index_col=0)
    for data in (read(text, condition="cold"), read_measurements(frame, condition="cold")):
        assert data.sequences == ["KT", "ET", "KV"]
        assert (data.y.tolist(), data.y_var.tolist()) == ([0, 5, 6], [0, 9, 16])
    assert read(text, condition="hot", alphabet="dna").sequences == ["AC", "GT"]


def test_dms_variants_reads_an_empty_cell_as_the_wild_type(read, write):
    text = (
        "barcode,aa_substitutions,func_score,func_score_var\nAA,,0,2\nAC,T29S V622M,1,3\nAG,,4,5\n"
    )
    for data in (read(text), read_measurements(pd.read_csv(write(text)))):
        assert data.sequences == ["TV", "SM", "TV"]
        assert data.y_var.tolist() == [2, 3, 5]
        assert "The 3 rows hold 2 distinct sequences" in noted(data)


@pytest.mark.parametrize(
    ("header", "variance"),
    [
        ("x,y,dy", 9),
        ("seq,m,var", 3),
        ("Sequence,Y,Y var", 3),
        ("sequence,fitness,fitness_sd", 9),
        ("sequence,score,SE", 9),
        ("sequence,score,variance", 3),
        ("sequence,score,error", None),
    ],
)
def test_a_standard_deviation_is_never_taken_for_a_variance(read, header, variance):
    data = read(f"{header}\nAC,1,3\nGT,2,3\n")
    assert (data.y_var if data.y_var is None else data.y_var[0]) == variance


def test_the_uncertainty_of_one_column_is_not_lent_to_another(read):
    text = "aa_seq,fitness,sigma,growth\nMK,1,3,5\nME,2,3,6\n"
    data = read(text, y_column="growth")
    assert data.y.tolist() == [5, 6]
    assert data.y_var is None


def test_bins_give_a_mean_bin_score(read):
    data = read("ct_10,ct_2,ct_0,x\n1,0,3,AC\n0,0,0,AA\n0,2,0,GT\n")
    assert data.y.tolist() == [2.5, 2]
    assert {name: v.tolist() for name, v in data.columns.items()} == {
        "bin_0": [3, 0],
        "bin_1": [0, 2],
        "bin_2": [1, 0],
    }
    assert "mean-bin score" in noted(data)
    assert "Left out 1 row with no reads, starting at line 3" in noted(data)
    assert read("seq,low,high\nAC,3,1\n", bin_columns="low,high").y.tolist() == [0.25]


@pytest.mark.parametrize(
    ("header", "options", "names"),
    [
        ("input_ct,selected_ct", {}, ["input_count", "selected_count"]),
        ("tot_ct,ex_ct", {}, ["input_count", "selected_count"]),
        ("trials,successes", {}, ["trials", "successes"]),
        ("n,k", {"trial_columns": "k,n"}, ["trials", "successes"]),
        ("a,b", {"count_columns": ["a", "b"]}, ["input_count", "selected_count"]),
    ],
)
def test_counts_give_a_log_ratio(read, header, options, names):
    data = read(f"sequence,{header}\nAC,7,2\nGT,1,0\n", **options)
    assert data.y == pytest.approx(np.log([1 / 3, 1 / 3]))
    assert [data.columns[name].tolist() for name in names] == [[7, 1], [2, 0]]
    assert "log ratio" in noted(data)


def test_counts_beside_a_score_are_passed_on_unjudged(read):
    data = read("sequence,input_ct,selected_ct,y\nAC,-1,2.5,1\nGT,,0,2\n")
    np.testing.assert_equal(data.columns["input_count"], [-1, np.nan])
    with pytest.raises(InputError, match="line 2 is '-1', but a count cannot be negative"):
        read("sequence,input_ct,selected_ct\nAC,-1,2\n")


def test_conditions_are_never_pooled_unasked(read):
    with pytest.raises(InputError, match="mixes 2 conditions in 'condition': 'hot', 'cold'"):
        read(CONDITIONS)
    with pytest.raises(InputError, match=r"No row has the condition 'warm'.*'hot', 'cold'"):
        read(CONDITIONS, condition="warm")
    assert read(CONDITIONS, condition="Hot").y.tolist() == [1, 3]
    kept = read(CONDITIONS, keep_conditions=True)
    assert kept.columns["condition"].tolist() == ["hot", "cold", "hot"]
    assert read(CONDITIONS, pool_conditions=True).y.tolist() == [1, 2, 3]


def test_a_condition_under_another_name_is_pointed_out(read):
    text = "sequence,y,salt,who\nAC,1,0,a\nAC,2,50,a\nGT,3,0,a\nGT,4,50,a\n"
    assert "Repeats differ in 'salt'." in noted(read(text))
    assert read(text, condition_column="salt", condition="50").y.tolist() == [2, 4]


FACTORS = "carbon,dose,y\n<script>,100,1\n=1+1,20,2\n<script>,20,3\n=1+1,100,4\n"


@pytest.mark.parametrize("options", [{}, {"factor_columns": "carbon, dose"}])
def test_factors(read, options):
    data = read(FACTORS, wild_type="=1+1, 20", **options)
    assert data.space.positions == ("carbon", "dose")
    assert data.space.alphabets == (("<script>", "=1+1"), ("20", "100"))
    assert data.codes.tolist() == [[0, 1], [1, 0], [0, 0], [1, 1]]
    assert data.wild_type.tolist() == [1, 0]


def test_case_tells_genotypes_apart_but_not_words(read):
    data = read("a,b,y\nAA,low,1\nAa,Low,2\naa,low,3\naa,high,3\n", factor_columns="a,b")
    assert data.space.alphabets == (("AA", "Aa", "aa"), ("high", "low"))
    assert data.codes.tolist() == [[0, 1], [1, 1], [2, 1], [2, 0]]


def test_an_accent_is_one_category_however_it_was_typed(read):
    data = read("a,b,y\ncaf\u00e9,x,1\ncafe\u0301,z,2\ntea,x,3\n", factor_columns="a,b")
    assert data.space.alphabets[0] == ("caf\u00e9", "tea")


def test_sequences_can_be_lists_of_categories():
    data = read_measurements(([["low", "on"], ["high", "off"]], [1, 2]))
    assert data.sequences == ["low|on", "high|off"]
    data = read_measurements({"sequence": np.array([[0, 1], [1, 0]]), "y": [1, 2]})
    assert data.sequences == ["01", "10"]


def test_options_that_contradict_each_other_are_refused(read):
    with pytest.raises(InputError, match="only one of --variance-column and --sd-column"):
        read(MAVEDB, sd_column="SE", variance_column="SE")
