PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --compile-bytecode

export DAGSTER_DISABLE_TELEMETRY := 1
export GX_ANALYTICS_ENABLED := false

# The core, and what uses each of the other dependencies and extras.
LOWEST_TESTS := tests/lowest_bounds.py tests/test_surface.py tests/model tests/cli tests/sources tests/checks tests/engines \
	$(patsubst %,tests/orchestration/test_%.py,anywhere contract_asset enforce guard inline_checks internals lakes partitions placing schedules) \
	$(patsubst %,tests/orchestration/values/test_%.py,handover returned) \
	tests/orchestration/test_dbt.py::test_a_breached_model_holds_what_reads_it_and_each_test_runs_once \
	$(patsubst %,tests/formats/test_%.py,avro iceberg protobuf publish) \
	tests/kafka tests/incidents/test_channels.py tests/catalog/test_site.py \
	$(patsubst %,--ignore tests/engines/%,test_spark.py test_spark_serverless.py bigquery clickhouse databricks snowflake trino warehouse_loads) \
	-k "not (spark or databricks or sqlite) and (test_warehouses or not (bigquery or clickhouse or snowflake or trino))"
# These need DuckDB 2's zoned nanoseconds, 1.5's date_trunc, a name with a quote in it, Polars' maps, or a query that
# sqlglot 28 cannot parse or type.
NEED_NEWER := \
	checks/test_check.py::test_timestamps_as_pandas_has_them[UTC] \
	checks/test_check.py::test_timestamps_as_pandas_has_them[Asia/Tokyo] \
	checks/test_check.py::test_rules_work_on_the_nanosecond_times_of_pandas_and_lose_no_digit[UTC] \
	engines/test_frame_conformance.py::test_case[nested/maps] \
	engines/test_rules.py::test_expressions[postgres-truncated-dates] \
	engines/test_rules.py::test_queries[postgres-5] \
	engines/test_rules_off_their_server.py::test_the_translation_gives_what_the_server_gives[postgres] \
	engines/test_rules_off_their_server.py::test_every_equivalent_that_a_real_server_has_is_among_the_cases \
	checks/test_qualified_names.py::test_the_table_is_found_in_a_database_file[\"My \
	model/test_rule_variables.py::test_no_value_leaves_its_string \
	model/test_rule_readings.py::test_no_server_refuses_a_rule_in_duckdbs_dialect[FROM

.PHONY: demo dev test test-lowest conformance lint

demo: .venv/.core
	@$(BIN)/python -m example.demo

dev: .venv/.ui
	@$(BIN)/python -m example.dev

# The slow tests run in CI, and when ARGS says what to run.
test: .venv/.dev
	$(BIN)/python -m pytest -n auto --dist loadgroup $(if $(CI)$(ARGS),$(ARGS),--quick)

test-lowest: .venv/.lowest
	.venv/lowest/bin/python -m pytest -n auto --dist loadgroup -ra $(LOWEST_TESTS) $(NEED_NEWER:%=--deselect "tests/%") $(ARGS)

# On your own warehouse: make conformance CONTRACT=orders.odcs.yaml SERVER=staging
conformance: .venv/.dev
	CONFORMANCE_CONTRACT="$(or $(CONTRACT),$(error Give CONTRACT=FILE, and SERVER=NAME if it has several))" \
		CONFORMANCE_SERVER="$(SERVER)" $(BIN)/python -m pytest -ra tests/engines/test_conformance.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.core: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/.ui: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable . dagster-webserver
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[dev]"
	@touch $@

.venv/.lowest: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python .venv .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --compile-bytecode --resolution lowest-direct \
		--editable ".[avro,azure,bigquery,clickhouse,confluent,dbt,delta,gcs,glue,iceberg,kafka,postgres,protobuf,s3,snowflake,trino,test]"
	@touch $@
