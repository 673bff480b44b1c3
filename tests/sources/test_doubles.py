"""Which long numbers a double does not give back, against Python's own printing."""

import math
import random
import re
from decimal import Decimal

import pyarrow as pa
import pytest

from contracts_dagster.sources.files.doubles import doubtful


def texts(dice, count):
    """Printed doubles, and their neighbours in the last digit and in length."""
    for _ in range(count):
        edge = dice.choice([2.0, 10.0]) ** dice.randint(-4, 15)
        near = [edge, math.nextafter(edge, 0), math.nextafter(edge, math.inf), edge * dice.randrange(2**20) / 2**19]
        value = dice.choice([*near, *[dice.uniform(-1, 1) * 10 ** dice.randint(-4, 16)] * 6])
        printed = f"{Decimal(repr(value)):f}"
        for text in (printed, f"{printed[:-1]}{dice.randrange(10)}", printed[:-1], f"{value:.{dice.randint(1, 22)}f}"):
            if re.fullmatch(r"-?\d+\.\d{1,22}", text):
                yield text


@pytest.mark.parametrize("odd", [[], [None], ["inf"], ["1.0000000000000001e-05", "12345678901234567"]])
def test_every_number_that_would_change_is_doubted_and_no_printed_double_is(odd):
    given = [*odd, *texts(random.Random(0), 5_000)]
    cells = pa.array(["1.5", *given])[1:]
    shapes = {re.sub(r"\d", "1", text) for text in given if text}
    found = set(doubtful(cells, cells.cast(pa.float64()), list(shapes)).to_pylist())
    changed = {text for text in given if text and Decimal(repr(float(text))) != Decimal(text)}
    assert len(changed) > 1_000
    assert changed <= found
    assert not [text for text in found - changed if not text.endswith("0") and 1e-6 < abs(float(text)) < 1e10]
