"""Compares two builds that have no key to pair their rows by."""

import math
from typing import Any

from sqlglot import exp

from contracts_dagster.checks.builds.comparison import ChangedColumn, Comparison
from contracts_dagster.checks.builds.sides import Sides
from contracts_dagster.checks.builds.values import NOISE, as_double, from_to, is_number, noise
from contracts_dagster.checks.same_rows import Side
from contracts_dagster.checks.types import is_absent
from contracts_dagster.engines.measures import Rows
from contracts_dagster.model import Column, Op
from contracts_dagster.model.trees import Expr, cast, count_distinct, count_rows, count_where

_SUM, _SIZE, _TIME = "the total", "the total without signs", "the mean time"


def by_totals(sides: Sides) -> Comparison:
    (old_rows, old), (new_rows, new) = (_measured(sides, side) for side in (sides.old, sides.new))
    changed, same_rows = [], old_rows == new_rows
    for column in sides.columns:
        # More rows have other totals as a matter of course. Only those of numbers are then worth a look.
        names = (name for name in old[column] if same_rows or name == _SUM)
        if name := next((it for it in names if _differ(sides, column, it, old[column], new[column])), None):
            words = _words(column, name, old[column][name], new[column][name])
            rows = f"the same number of rows, {new_rows:,}" if same_rows else f"{old_rows:,} rows and then {new_rows:,}"
            changed.append(ChangedColumn(column, f"differs in its totals: {words}, over {rows}", certain=same_rows))
    lost = max(old_rows - new_rows, 0)
    return Comparison(key=(), old_rows=old_rows, new_rows=new_rows, lost_rows=lost, changed=tuple(changed))


def _measured(sides: Sides, side: Side) -> tuple[int, dict[Column, dict[str, float]]]:
    asked = {column: _measures(sides, side, column) for column in sides.columns}
    parts = [measure for measures in asked.values() for measure in measures.values()]
    answers: Any = iter(sides.fetch(Rows(side.relation).select(count_rows(), *parts)))
    return int(next(answers)), {
        column: {it: float(next(answers) or 0) for it in each} for column, each in asked.items()
    }


def _measures(sides: Sides, side: Side, column: Column) -> dict[str, Expr]:
    value, type_, build = side.value(column), side.type(column), side.dialect.build
    families = {each.type(column).family for each in (sides.old, sides.new)}
    found: dict[str, Expr] = {}
    if is_number(sides, column):
        found = {
            _SUM: exp.Sum(this=as_double(side, column)),
            _SIZE: exp.Sum(this=exp.Abs(this=as_double(side, column))),
        }
    elif families == {"boolean"}:
        found = {"the number of true values": count_where(value)}
    elif families == {"string"}:
        lengths = exp.Sum(this=build(Op.CHAR_LENGTH, value))
        found = {"the number of distinct values": count_distinct(value), "the number of characters": lengths}
    elif families <= {"date", "timestamp"}:
        found = {_TIME: exp.Avg(this=cast(build(Op.EPOCH, value, type_), "DOUBLE"))}
    return found | {"the number of NULLs": count_where(is_absent(side.dialect, value, type_))}


def _differ(sides: Sides, column: Column, name: str, old: dict[str, float], new: dict[str, float]) -> bool:
    # Sums are taken in floats, whatever the type.
    share = max(noise(sides, column), NOISE[64] / 1000)
    allowed = {_SUM: old.get(_SIZE, 0) * share, _SIZE: old.get(_SIZE, 0) * share, _TIME: 1e6}.get(name, 0)
    both_unknown = math.isnan(old[name]) and math.isnan(new[name])
    return not (both_unknown or math.isclose(old[name], new[name], rel_tol=0, abs_tol=min(allowed, 1e300)))


def _words(column: Column, name: str, old: float, new: float) -> str:
    if name == _TIME:
        return f"{name} moves by {(new - old) / 3.6e9:+,.4g} hours" if old and new else f"{name} is another"
    ratio = f", by a factor of {new / old:.4g}" if name == _SUM and old and abs(new / old - 1) > 1e-3 else ""
    return (
        f"{name} is another" if column.hidden and name in (_SUM, _SIZE) else f"{name} goes {from_to(old, new)}{ratio}"
    )
