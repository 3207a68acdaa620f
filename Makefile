# Every target sets up what it needs in ./.venv. Only Python 3.11+ and make are required.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint test-install benchmarks-quick clean

demo: .venv/.base
	$(BIN)/memwell demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not slow"

# Crashes, failovers, notebooks, the dashboard in a browser. Needs pgbouncer and chromium.
test-slow: .venv/.dev
	$(BIN)/pytest -q -n 2 -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv .tools dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "memwell needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	@touch $@ .venv/.base
