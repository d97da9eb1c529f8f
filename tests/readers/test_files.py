"""One table, saved in the ways that people save it."""

import bz2
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gaugewise.core.errors import InputError, LimitError
from gaugewise.core.readers import read_measurements, table

CLEAN = "sequence,y,y_var\nACGT,1.5,0.25\nGTAA,-2.25,0.5\nAACC,1234.5,0.125\n"
COLUMNS = {
    "sequence": ["ACGT", "GTAA", "AACC"],
    "y": [1.5, -2.25, 1234.5],
    "y_var": [0.25, 0.5, 0.125],
}
ROWS = list(zip(*COLUMNS.values(), strict=True))
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_clean(data):
    assert data.sequences == COLUMNS["sequence"]
    assert data.space.alphabets == (tuple("ACGT"),) * 4
    assert data.y.tolist() == COLUMNS["y"]
    assert data.y_var.tolist() == COLUMNS["y_var"]


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": CLEAN.replace(",", "    "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal comma": GERMAN,
    "quoted decimal comma": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "lower case": CLEAN.lower(),
    "upper case": CLEAN.upper(),
    "padded": CLEAN.replace(",", " , ").replace("\n", " \n "),
    "padded quotes": CLEAN.replace(",1.5,", ', "1.5", '),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n"),
    "comment": CLEAN.replace("GTAA", "# second plate\nGTAA"),
    "title": "Sequence fitness score, run 3\n\n" + CLEAN,
    "title with a quote": '"Run 3\n' + CLEAN,
    "padded title": "Scores;;\n;;\n" + GERMAN,
    "metadata": "sep=,\nSequence:,ACGT\nPlates,3\n" + CLEAN,
    "trailing separator": CLEAN.replace("5\n", "5,\n"),
    "notes on some rows": CLEAN.replace("y_var", "y_var,notes").replace("0.5", '0.5,"a,\nb"'),
    "pandas index": pd.DataFrame(COLUMNS).to_csv(),
    "sequence as index": CLEAN.removeprefix("sequence"),
    "r row names": 'sequence y y_var\n"1" ACGT 1.5 0.25\n"2" GTAA -2.25 0.5\n"3" AACC 1234.5 0.125',
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_measurements(read, name):
    assert_clean(read(SAVED[name]))


@pytest.mark.parametrize(("name", "pack"), [("t.csv.GZ", gzip.compress), ("t.bz2", bz2.compress)])
def test_compressed_files(write, name, pack):
    assert_clean(read_measurements(write(pack(CLEAN.encode()), name)))
    with pytest.raises(InputError, match="Cannot read"):
        read_measurements(write(pack(CLEAN.encode())[:-9], name))


@pytest.mark.parametrize("index_name", ["seq", None])
def test_parquet_with_the_sequence_as_index(tmp_path, index_name):
    pd.DataFrame(COLUMNS).set_index("sequence").rename_axis(index_name).to_parquet(
        tmp_path / "t.pq"
    )
    assert_clean(read_measurements(tmp_path / "t.pq"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_that_holds_a_table(tmp_path):
    rows = [[], ["Run 3"], [None, *COLUMNS], *([None, *row] for row in ROWS)]
    assert_clean(read_measurements(workbook(tmp_path / "a.xlsx", about=[["Hello"]], run=rows)))

    path = workbook(tmp_path / "b.xlsx", one=rows, two=[*rows, [None, "ACGT", "high", 1]])
    with pytest.raises(InputError, match=r"'one', 'two'.*--sheet"):
        read_measurements(path)
    assert_clean(read_measurements(path, sheet="one"))
    with pytest.raises(InputError, match="row 7 is 'high'"):
        read_measurements(path, sheet="two")


@pytest.mark.parametrize(
    "source",
    [
        COLUMNS,
        {name: np.array(values) for name, values in COLUMNS.items()},
        {**COLUMNS, "y": ["1.5", -2.25, 1234.5]},
        pd.DataFrame(COLUMNS, index=[7, 3, 5]),
        pd.DataFrame(COLUMNS).astype({"sequence": "category", "y": "Float32"}),
        pd.DataFrame(COLUMNS).set_index("sequence"),
        pd.DataFrame(COLUMNS).to_dict("records"),
        ROWS,
        [list(COLUMNS), *ROWS],
        tuple(COLUMNS.values()),
    ],
)
def test_python_objects(source):
    assert_clean(read_measurements(source))


def test_sequences_that_look_like_other_things_survive(read):
    assert read("sequence,y\nNA,1\nWT,2\nSD,3\n").sequences == ["NA", "WT", "SD"]
    assert read("sequence,y\nINF,1\nNAN,2\nSEQ,3\n").sequences == ["INF", "NAN", "SEQ"]
    assert read("genotype,y\n0011,1\n0000,2\n").sequences == ["0011", "0000"]
    assert read(",y\n0011,1\n0000,2\n").sequences == ["0011", "0000"]


def test_sites_of_digits_get_their_own_alphabet(read):
    data = read("sequence,y\nDKE3,1\nAWE2,2\nDKY2,3\n")
    assert data.space.sizes.tolist() == [20, 20, 20, 2]
    assert data.sequences == ["DKE3", "AWE2", "DKY2"]


def test_a_letter_too_rare_to_be_sampled_still_counts():
    sequences = ["ACD"] * 5000
    sequences[1] = "A*D"
    assert read_measurements((sequences, range(5000))).sequences == sequences
    sequences = ["ABB", "BAB"] * 2500
    sequences[1] = "AOB"
    assert read_measurements((sequences, range(5000))).sequences == sequences


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("sequence,y\n", "empty"),
        ("sequence,y\n,\n\n", "empty"),
        (CLEAN + "ACG,1,1\n", "line 5, 'ACG', has length 3, not 4"),
        ("Title\n\n" + CLEAN + "\nAC7T,1,1\n", "line 8, 'AC7T', has the letter '7' at position 3"),
        ("seq,y\nVDGV,1\nWLVS,3\nMean,2\n", "line 4 is 'Mean', which looks like a summary"),
        ("seq,y,condition\nAC,1,a\nGT,1,\n", "condition in line 3 is ''"),
        ("seq,y\nACGT,1\nAC7T,2\n", "line 3, 'AC7T', has the letter '7'"),
        (CLEAN + ",1,1\n", "line 5 is '', but every row needs a sequence"),
        (CLEAN + "ACGT,high,1\n", "y in line 5 is 'high', which is not a number"),
        (CLEAN + "ACGT,NA,1\nACGT,1 x,1\n", "y in line 6 is '1 x'"),
        (CLEAN + "ACGT,#DIV/0!,1\n", "line 5 is '#DIV/0!'"),
        (CLEAN + "ACGT,-inf,1\n", "line 5 is '-inf', not a finite number"),
        (CLEAN + "ACGT,1,-0.5\n", "y_var in line 5 is '-0.5', but a variance cannot be negative"),
        ("x,y,dy\nAC,1,-2\n", "line 2 is '-2', but a standard deviation cannot be negative"),
        (CLEAN + "ACGT,1.2", "Line 5 is cut short.*'y_var'"),
        ("sequence,y\nAC,1,5\nGT,2,5\n", "Line 2 has 3 cells.*decimal comma"),
        ('sequence,y,notes\nAC,1,"5 inch\nGT,2,\n', "Line 2.*unclosed quote"),
        ('sequence,y,notes\nAC,1,"a\nb"\nGT,high,\n', "line 4 is 'high'"),
        ("sequence  y  z\nAC  1  1\nCC  1  1\nTT  1  1\nGT     2\n", "Line 5 is cut short"),
        (CLEAN + 'ACGT,"1,5",1\n', "line 5 is '1,5', which is not a number"),
        ('sequence,y\nAC,"1,234"\nGT,2\n', "line 2 is '1,234'.*--decimal"),
        (GERMAN + "ACGT;1.234;1\n", "line 5 is '1.234'.*--decimal"),
        ("sequence;input_ct;selected_ct\nAC;1.200;3\nGT;20;5\n", "'1.200'.*--decimal"),
        ("sequence,y,y\nAC,1,2\n", "2 columns are called 'y'"),
        ("sequence,score,fitness\nAC,1,2\n", "'score', 'fitness' could be y"),
        ("sequence,glow\nAC,1\n", "--y-column. The columns are 'sequence', 'glow'"),
        ("oligo,glow\nAC,1\n", "--sequence-column.*The columns are 'oligo', 'glow'"),
        ("AC,1\nGT,2\n", "no header"),
        (CLEAN.encode() + b"ACGT,1,1 \xb5m\n", "Line 5 .* not UTF-8"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_decimal_mark_can_be_stated(read):
    text = 'sequence,y\nAC,"1,234"\nGT,2\n'
    assert read(text, decimal="comma").y.tolist() == [1.234, 2]
    assert read(text, decimal="point").y.tolist() == [1234, 2]
    assert read("sequence;y\nAC;1.234\nGT;2\n", decimal="comma").y.tolist() == [1234, 2]


def test_counts_follow_the_decimal_mark_of_the_scores(read):
    data = read("sequence;y;input_ct;selected_ct\nAC;0,5;1.200;3\nGT;1;20;5\n")
    assert data.columns["input_count"].tolist() == [1200, 20]


def test_bad_python_objects():
    with pytest.raises(InputError, match="'y' has 1 values, but 'sequence' has 2"):
        read_measurements({"sequence": ["AC", "GT"], "y": [1]})
    with pytest.raises(InputError, match="row 2 is ''"):
        read_measurements(pd.DataFrame({"sequence": ["AC", None], "y": [1, 2]}))
    with pytest.raises(InputError, match="no such file"):
        read_measurements("absent.csv")


def test_limits_are_checked_before_parsing(read, write, monkeypatch):
    with pytest.raises(LimitError, match="25,002 columns; the limit is 25,000"):
        read("sequence,y" + ",a" * 25_000)
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    with pytest.raises(LimitError, match="3 rows; the limit is 2"):
        read(CLEAN)
    monkeypatch.setenv("GAUGEWISE_MEMORY_GB", "0.01")
    with pytest.raises(LimitError, match="memory budget"):
        read_measurements(write(gzip.compress(bytes(10**7), 1), "t.csv.gz"))
