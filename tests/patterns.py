"""Generates ECMA-262 patterns, and judges them with an ECMA-262 engine."""

import regress
from hypothesis import strategies as st

from contracts_dagster.model.patterns.string_formats import pattern_fault

LETTERS = "abZ07_-. \n\r\u00a0é٣😀]^\\{\0"
ATOMS = [
    *"abZ07_- é😀.^$|{}]",
    *(rf"\{letter}" for letter in "dDwWsSbBnr.-_]^\\"),
    *(r"[a-z]", r"[^a]", r"[\d-b]", r"[\W_]", r"[^\s]", "[^]", "[]", r"[\]-]", r"[\b]", r"\x41", r"\u00e9", "[é-😀]"),
]
patterns = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=4).map("".join),
        st.tuples(st.sampled_from(["(", "(?:", "(?<n>"]), inner, st.just(")")).map("".join),
        st.tuples(inner, st.sampled_from(["*", "+", "?", "+?", "{2}", "{0}", "{1,}", "{0,2}"])).map("".join),
    ),
    max_leaves=6,
)


_EXTRAS = [*"'\"#&~%", r"[\w-\.]", r"[$-{]", r"[[:a]", "(?=a)", "(?!b)", "(?<=a|b0)", "(?<!a)", r"(a)\1", r"\p{L}"]
_EXTRAS += ["a{300}", "(a{0,40}){0,40}", "(?:.{0,9}b){0,9}"]
wide_patterns = (
    st.lists(patterns | st.sampled_from(_EXTRAS), min_size=1, max_size=3)
    .map("".join)
    .filter(lambda pattern: pattern_fault(pattern) is None)
)
"""Valid ones, some of which only some engines can match."""


def ecma(pattern):
    try:
        return regress.Regex(pattern, "u")
    except regress.RegressError:
        return regress.Regex(pattern)
