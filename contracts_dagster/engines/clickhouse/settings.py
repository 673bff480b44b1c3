"""The settings that go with each statement, so that a user's profile cannot change an answer or cut a result short."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from contracts_dagster.engines.warehouse.connection import Statement
from contracts_dagster.engines.warehouse.faults import Refused

_OVERFLOWS = ("read", "group_by", "sort", "result", "timeout", "set", "join", "transfer", "distinct")
_OFF = (
    "aggregate_functions_null_for_empty",
    "any_join_distinct_right_table_keys",
    "data_type_default_nullable",
    "empty_result_for_aggregation_by_empty_set",
    "extremes",
    "group_by_use_nulls",
    "limit",
    "offset",
    "optimize_trivial_approximate_count_query",
    "page",
    "skip_unavailable_shards",
    "transform_null_in",
    "use_query_cache",
)
_REQUIRED: Mapping[str, tuple[str, ...]] = {
    **{f"{name}_overflow_mode": ("throw",) for name in _OVERFLOWS},
    **dict.fromkeys(("read_overflow_mode_leaf", "timeout_overflow_mode_leaf"), ("throw",)),
    **dict.fromkeys(_OFF, ("0",)),
    **dict.fromkeys(("additional_result_filter", "filter", "select", "order", "sort"), ("",)),
    **dict.fromkeys(("apply_deleted_mask", "decimal_check_overflow", "allow_experimental_analyzer"), ("1",)),
    "additional_table_filters": ("{}",),
    "count_distinct_implementation": ("uniqExact",),
    "dialect": ("clickhouse",),
    "distributed_product_mode": ("global", "allow", "deny"),
    "join_default_strictness": ("ALL",),
    "short_circuit_function_evaluation": ("enable", "force_enable"),
}
"""The first value is sent where it may be. A user who is held to none of them is refused."""
_SIZE_LIMITS = {"max_query_size": 2**28, "max_ast_elements": 10**7, "max_expanded_ast_elements": 10**8}
"""For a wide table's checks, and for long lists of keys."""
_WRITING = {
    **dict.fromkeys(
        ("async_insert", "insert_deduplicate", "insert_null_as_default", "input_format_null_as_default"), 0
    ),
    **dict.fromkeys(("max_partitions_per_insert_block", "max_table_size_to_drop", "flatten_nested"), 0),
    **dict.fromkeys(("ignore_drop_queries_probability", "alter_partition_verbose_result"), 0),
    "date_time_overflow_behavior": "throw",
    "deduplicate_insert": "disable",
}
_OTHERS = (
    "readonly",
    "log_comment",
    "max_execution_time",
    "insert_allow_materialized_columns",
    "mutations_sync",
    "alter_sync",
    "cloud_mode",
    "select_sequential_consistency",
    "stream_like_engine_allow_direct_select",
)
QUERY = f"""SELECT timezone(), version(), currentDatabase(), groupArray((name, value, readonly, max))
FROM system.settings WHERE has({[*_REQUIRED, *_SIZE_LIMITS, *_WRITING, *_OTHERS]}, name)"""
"""It gives one row, which no `limit` cuts short."""


class _Setting(NamedTuple):
    value: str
    fixed: bool
    most: str | None


class Profile:
    """The settings that a server has, as they are for this user."""

    def __init__(self, listed: Iterable[tuple[Any, ...]]) -> None:
        settings = self._settings = {name: _Setting(*rest) for name, *rest in listed}
        if any(name not in settings for name in ("readonly", "max_execution_time", "use_query_cache")):
            cause = "ClickHouse does not list its settings, so they may change what is read"
            raise Refused(f"{cause}. Use release 24.8 or later, and a user whose results are not limited or filtered")
        for name, allowed in _REQUIRED.items():
            if (found := settings.get(name)) and found.fixed and found.value not in allowed:
                cause = f"this ClickHouse user has {name} = {found.value}, which can change what a check finds"
                raise Refused(f"{cause}, and may not set it. Give it {name} = {allowed[0]!r}, or readonly = 2")

    def allows(self, name: str) -> bool:
        return name in self._settings and not self._settings[name].fixed

    def for_statement(self, statement: Statement, extra: Mapping[str, object]) -> dict[str, str]:
        """Those that the user may change. A time limit of the user's own is never raised."""
        own = self._settings["max_execution_time"]
        seconds = min(filter(None, (statement.seconds, float(own.value), float(own.most or 0))))
        wanted = {name: allowed[0] for name, allowed in _REQUIRED.items()} | {"log_comment": statement.tag_text}
        wanted |= {
            name: str(size)
            for name, size in _SIZE_LIMITS.items()
            if self.allows(name) and not self._settings[name].most
        }
        wanted["max_execution_time"] = f"{seconds:g}"
        # Reading a queue's table could take its messages from their consumers.
        wanted["stream_like_engine_allow_direct_select"] = "0"
        if (cloud := self._settings.get("cloud_mode")) and cloud.value == "1":
            # A check may reach another replica than the load did, and one that lacks the load's rows as yet.
            wanted["select_sequential_consistency"] = "1"
        wanted |= {name: str(value) for name, value in {**_WRITING, **extra}.items() if statement.writes}
        if not statement.writes and self._settings["readonly"].value == "0" and self.allows("readonly"):
            wanted["readonly"] = "2"
        return {name: it for name, it in wanted.items() if self.allows(name) and it != self._settings[name].value}
