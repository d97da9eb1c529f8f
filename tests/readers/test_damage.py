"""Damaged input gives a result or our own error, never another exception."""

import gzip
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gaugewise.core.errors import InputError
from gaugewise.core.readers import read_measurements, read_sequences
from gaugewise.core.space import PROTEIN

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=250,
    suppress_health_check=list(HealthCheck),
)

TABLES = [
    "sequence,y,y_var\nMKT,1.5,0.25\nME*,-2,0.5\nDKT,3e2,0\n",
    "Title\n\nSequence;Score;SD\nacg;1,5;1\n\ngta;1.234,5;2\n",
    "seq,y\nDKE3,1\nAKW2,2\n",
    "hgvs_nt,hgvs_pro,score\nc.4A>G,p.[Lys2Glu;Thr3Ter],1\nc.7_9del,p.Thr3del,NA\nc.=,p.=,0\n",
    "mutant,mutated_sequence,DMS_score\nK2E:T3I,MEI,1\nM1A,AKT,2\n",
    "nt_seq aa_seq WT indel fitness sigma\n MKT* TRUE FALSE 0 1\n MET*  FALSE 1 2\n",
    "condition\ta\ta\tb\tb\nvalue\tSE\tscore\tSE\tscore\n_wt\t0\t0\t0\t0\nn.-4A>G\t1\t1\t2\t2\n",
    "aa_substitutions,func_score,condition\nK2E T3-,1,a\n,0,a\nR2E,2,b\n",
    "x,ct_0,ct_1,input_ct,selected_ct\nACG,1,0,5,2\nTTT,2,3,1,0\n",
    "site,wt,mut,y\n2,K,E,1\n3,T,I,2\n",
    "a,b,y\nlow,on,1\nlow,off,2\nhigh,on,3\nhigh,off,4\n",
    ">a\nMKT\n>b\nMET\n",
]
DEBRIS = [*"\n\r\t ,;\"'#>|*-_.:()[]=?019AEKxé²İß\0\ufeff", "", "NA", "inf", "1e999", "9" * 25]
MUTATION_PARTS = [
    *("p.", "c.", "n.", "Lys", "Thr", "Ter", "del", "ins", "dup", "fs", "WT", "???", "999999999"),
    *("K2E", "T3*", "c.4A>G", "2_3", "(p.Lys2Glu)", *"AKMTX0123-+*_>=?:;, []"),
]
OPTIONS = st.sampled_from(
    [
        {},
        {"wild_type": "MKT"},
        {"wild_type": "ATGAAAACC"},
        {"wild_type": "MKT", "first_position": -1},
        {"alphabet": "protein", "drop": "stops,deletions"},
        {"keep_conditions": True},
        {"condition": "a"},
        {"decimal": "comma"},
        {"factor_columns": "a,b"},
    ]
)
LIKE = read_measurements([("MKT", 1), ("ME*", 2)], wild_type="MKT")


@st.composite
def damaged(draw, originals, debris):
    content = draw(originals)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        stop = start + draw(st.sampled_from([0, 0, 1, 1, 3, 12, len(content)]))
        content = content[:start] + draw(debris) + content[stop:]
    return content


def check(source, options):
    with suppress(InputError):
        data = read_measurements(source, **options)
        assert np.isfinite(data.y).all()
        assert data.y_var is None or (data.y_var >= 0).all()
        assert data.codes.shape == (len(data.y), data.space.length)
        assert ((data.codes >= 0) & (data.codes < data.space.sizes)).all()
    with suppress(InputError):
        table = read_sequences(source, LIKE)
        assert table.codes.shape == (len(table.labels), 3)
        assert table.codes.min() >= 0


@seeded
@given(damaged(st.sampled_from(TABLES), st.sampled_from(DEBRIS)), OPTIONS)
def test_damaged_tables(write, text, options):
    check(write(text), options)


@seeded
@given(
    st.lists(st.lists(st.sampled_from(MUTATION_PARTS), max_size=6).map("".join), max_size=2),
    OPTIONS,
)
def test_damaged_mutation_lists(lists, options):
    lists = ["K2E", "p.Met1Ala", *lists]
    check({"mutant": lists, "y": range(len(lists))}, options)


def saved(ending):
    frame, stream = pd.read_csv(io.StringIO(TABLES[0])), io.BytesIO()
    if ending == "gz":
        return gzip.compress(TABLES[0].encode(), mtime=0)
    (frame.to_parquet if ending == "parquet" else frame.to_excel)(stream)
    return stream.getvalue()


@pytest.mark.parametrize("ending", ["gz", "parquet", "xlsx"])
def test_damaged_binary_files(write, ending):
    @settings(seeded, max_examples=60)
    @given(damaged(st.just(saved(ending)), st.binary(max_size=3)))
    def run(content):
        check(write(content, f"table.{ending}"), {})

    run()


CELLS = st.one_of(
    st.none(), st.floats(), st.integers(), st.booleans(), st.sampled_from(["AC", "K2E", "y", ""])
)


@seeded
@given(st.recursive(CELLS, lambda inner: st.lists(inner, max_size=3), max_leaves=9))
def test_any_nest_of_lists(source):
    check(source, {})
    check({"sequence": source, "y": source}, {})


@settings(seeded, max_examples=60)
@given(st.data(), st.text(PROTEIN, min_size=1, max_size=8), st.integers(1, 500))
def test_mutation_lists_and_sequences_read_alike(data, wild_type, first):
    length = len(wild_type)
    variant = st.text(PROTEIN + "*", min_size=length, max_size=length)
    sequences = data.draw(st.lists(variant, min_size=1, max_size=5))
    lists = [
        " ".join(f"{wild_type[i]}{first + i}{s[i]}" for i in range(length) if s[i] != wild_type[i])
        for s in sequences
    ]
    read = read_measurements(
        {"mutant": lists, "y": range(len(lists))},
        wild_type=wild_type,
        first_position=first,
        alphabet="protein",
    )
    assert read.sequences == sequences
    assert any("distinct" in note for note in read.notes) == (len(set(sequences)) < len(sequences))
