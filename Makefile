PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --compile-bytecode

export DAGSTER_DISABLE_TELEMETRY := 1
export GX_ANALYTICS_ENABLED := false

.PHONY: demo dev test lint

demo: .venv/.core
	@$(BIN)/python -m example.demo

dev: .venv/.ui
	@$(BIN)/python -m example.dev

test: .venv/.dev
	$(BIN)/python -m pytest -n auto --dist loadgroup -ra $(ARGS)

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
