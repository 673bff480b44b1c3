"""The changes between two versions of a contract."""

from contracts_dagster.evolution.diff.change import Change
from contracts_dagster.evolution.diff.contracts import Diff, bump_for, diff, diff_files, diff_from_previous
from contracts_dagster.evolution.diff.rules import is_transitive, level_of
from contracts_dagster.evolution.diff.top_level import end_of_life_at
