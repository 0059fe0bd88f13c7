PYTHON ?= python3
SEED ?= 1
BIN := .venv/bin

.PHONY: demo test test-fast test-shuffled lint

demo: .venv/installed
	$(BIN)/fedids demo

test: .venv/installed
	$(BIN)/pytest --numprocesses 3

test-fast: .venv/installed
	$(BIN)/pytest --numprocesses 2 tests/unit

test-shuffled: .venv/installed
	$(BIN)/pytest --numprocesses 3 --random-order-bucket global --random-order-seed $(SEED)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
