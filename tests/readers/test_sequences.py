"""Reading the sequences to predict."""

import pytest

from gaugewise.core.errors import InputError
from gaugewise.core.readers import read_measurements, read_sequences


@pytest.fixture
def like():
    table = {"sequence": ["MKT", "MEW"], "y": [1, 2], "y_var": [1, 3]}
    return read_measurements(table, wild_type="MKT", first_position=11)


@pytest.mark.parametrize(
    "text",
    [
        "SEQ\nmkt\nSEQ\nMEW\n",
        "# wanted\nSEQ\n\nmkt\r\nSEQ\n MEW ",
        "seq\nSEQ\nmkt\nSEQ\nMEW\n",
        "To order\nSequence\nSEQ\nmkt\nSEQ\nMEW\n",
        ">a\nSE\nQ\n>a\nmkt\n\n>c d\nSEQ\n>\nMEW",
        "id;x;y\n1;SEQ;NA\n2;mkt;high\n3;SEQ;1,5\n4;MEW;\n",
    ],
)
def test_every_row_is_kept_in_order_as_written(write, like, text):
    table = read_sequences(write(text), like)
    assert table.labels == ["SEQ", "mkt", "SEQ", "MEW"]
    assert like.space.decode(table.codes) == ["SEQ", "MKT", "SEQ", "MEW"]
    assert table.y_var is None


@pytest.mark.parametrize(
    "text",
    [
        "K12E T13W\nWT\np.Met11Ala\n",
        'mutant\n"K12E,T13W"\n""\nM11A\n',
        "mutant,y\nK12E:T13W,\n,1\nM11A,\n",
    ],
)
def test_mutations_are_made_to_the_fits_wild_type(write, like, text):
    assert like.space.decode(read_sequences(write(text), like).codes) == ["MEW", "MKT", "AKT"]


def test_a_peptide_that_spells_a_column_name_is_no_header(write, like):
    assert read_sequences(write("mkt\nseq\nvar\n"), like).labels == ["mkt", "seq", "var"]


def test_lists(like):
    assert like.space.decode(read_sequences(["", "K12E"], like).codes) == ["MKT", "MET"]
    assert like.space.decode(read_sequences(["WT"], like).codes) == ["MKT"]
    assert like.space.decode(read_sequences(["MEW*"], like).codes) == ["MEW"]


def test_variances_counts_and_conditions_come_along(write, like):
    table = read_sequences(write("x,dy,condition\nMKT,3,hot\nMEW,,cold\n"), like)
    assert table.y_var.tolist() == [9, 2]
    assert table.columns["condition"].tolist() == ["hot", "cold"]
    table = read_sequences({"seq": ["MKT"], "trials": [9], "successes": [2]}, like, condition="hot")
    assert {name: v.tolist() for name, v in table.columns.items()} == {
        "trials": [9],
        "successes": [2],
        "condition": ["hot"],
    }


def test_factors_are_matched_by_name(read, write):
    like = read("carbon,dose,y\nglucose,1,1\nlactose,2,2\n", factor_columns="carbon,dose")
    table = read_sequences(write("Dose,Carbon\n2,Glucose\n1,lactose\n"), like)
    assert table.labels == ["Glucose|2", "lactose|1"]
    assert table.codes.tolist() == [[0, 1], [1, 0]]
    assert read_sequences(["lactose|1"], like).codes.tolist() == [[1, 0]]
    with pytest.raises(InputError, match="line 2 is 'maltose', but the categories are"):
        read_sequences(write("dose,carbon\n2,maltose\n"), like)


def test_mutations_follow_the_wild_type_of_their_condition(read):
    like = read("mutant,y,condition\nK2E,1,a\nW4F,2,a\nR2E,3,b\n", keep_conditions=True)
    table = read_sequences({"mutant": ["W4F", "W4F"], "condition": ["b", "a"]}, like)
    assert like.space.decode(table.codes) == ["RF", "KF"]
    with pytest.raises(InputError, match="different wild types"):
        read_sequences(["W4F"], like)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MKT\nMK\n", "line 2, 'MK', has length 2"),
        (">a\nMKT\n>b\nM8T\n", "record at line 3, 'M8T', has the letter '8' at position 12"),
        ("K12E\nA13W\n", "'A13W' in line 2 has A at position 13, but the fit's wild type has T"),
        ("K12E\nA14W\n", "'A14W' in line 2 does not fit. There is no position 14"),
        ("K12E\np.Lys12dup\n", "line 2 cannot be predicted"),
        ("", "empty"),
    ],
)
def test_a_row_without_a_place_is_an_error(write, like, text, message):
    with pytest.raises(InputError, match=message):
        read_sequences(write(text), like)


def test_mutations_need_a_wild_type():
    like = read_measurements([("MKT", 1), ("AEW", 2)])
    with pytest.raises(InputError, match="--wild-type"):
        read_sequences(["K2E"], like)
