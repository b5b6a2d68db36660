PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-all lint bench bench-quick docs

demo: $(VENV)/.has-core
	$(BIN)/fastens demo

test: $(VENV)/.has-test
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-all: $(VENV)/.has-test
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-unpinned-peers
	$(BIN)/pytest benchmarks -q --benchmark-quiet $(ARGS)
	$(BIN)/python -m benchmarks.report

bench-quick:
	$(MAKE) bench ARGS=--quick

docs: $(VENV)/.has-core
	$(BIN)/python docs/make_reference.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.has-unpinned-peers: benchmarks/unpinned-peers.txt $(VENV)/.has-bench $(VENV)/.has-peers
	$(BIN)/python -m pip install --quiet --no-deps --requirement $<
	@touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
