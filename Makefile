PYTHON ?= python3
SEED ?= 1
BIN := .venv/bin
# The workers share the cores, so idle OpenMP and OpenBLAS threads must sleep and not spin.
# The tests start many interpreters, so bytecode is kept even where the environment turns that off.
PYTEST := OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest

.PHONY: demo test test-fast test-shuffled lint

demo: .venv/installed
	$(BIN)/fedids demo

test: .venv/installed
	$(PYTEST) --numprocesses 3

test-fast: .venv/installed
	$(PYTEST) --numprocesses 2 tests/unit

test-shuffled: .venv/installed
	$(PYTEST) --numprocesses 3 --random-order-bucket global --random-order-seed $(SEED)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
