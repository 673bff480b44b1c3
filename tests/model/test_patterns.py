import re

import duckdb
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from contracts_dagster.model.patterns.translation import PYTHON, RE2, is_small, respell
from tests.patterns import LETTERS, ecma, patterns, wide_patterns

TEXTS = st.lists(st.text(LETTERS + "\v", max_size=4), min_size=8, max_size=8).map(lambda some: [*some, *LETTERS, "\v"])


@pytest.mark.filterwarnings("error::FutureWarning")
@settings(max_examples=300)
@given(wide_patterns, TEXTS)
def test_python_matches_what_ecma_262_does(pattern, texts):
    assume((spelling := respell(pattern, PYTHON)) is not None)
    assert {t: bool(re.search(spelling, t)) for t in texts} == {t: bool(ecma(pattern).find(t)) for t in texts}


@settings(max_examples=200)
@given(
    st.lists(patterns | st.sampled_from([r"\x{E9}", "[]a]", "[[:alpha:]]", r"[\S]"]), max_size=2).map("".join), TEXTS
)
def test_a_pattern_read_as_re2_matches_what_duckdb_does(pattern, texts):
    try:
        found = duckdb.execute("SELECT regexp_matches(unnest(?), ?)", [texts, pattern]).fetchall()
    except duckdb.Error:
        assume(False)
    # Between the bytes of one character, RE2 finds a \B.
    assume(r"\B" not in pattern and (spelling := respell(pattern, PYTHON, RE2)) is not None)
    assert {t: bool(re.search(spelling, t)) for t in texts} == {t: hit for t, (hit,) in zip(texts, found, strict=True)}


@pytest.mark.parametrize(
    ("pattern", "small"),
    [("^.{1,1000}$", True), ("(a{10}|b){100}", True), ("(a{11}|b){100}", False), ("a{1000}" * 6, False)],
)
def test_counted_repeats_make_a_pattern_large(pattern, small):
    assert is_small(pattern) is small
