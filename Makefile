PYTHON ?= python3
VENV ?= .venv
TESTS ?= not slow and not thorough
BIN = $(VENV)/bin
# The time limit turns a stalled test into a named failure, with every thread's stack.
PYTEST = $(BIN)/pytest -n 2 --dist loadfile --timeout 300

.PHONY: demo test test-slow lint bench bench-quick docs

demo: $(VENV)/.has-core
	$(BIN)/fastens demo

test: $(VENV)/.has-test
	$(PYTEST) -m "$(TESTS)"

test-slow: $(VENV)/.has-test
	$(PYTEST) -m "slow or thorough"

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
