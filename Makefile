PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: help demo install check test lint format bench servers pins clean

help:  ## List these targets
	@awk -F':.*## ' '/^[a-z]+:.*## / { printf "make %-8s %s\n", $$1, $$2 }' Makefile

demo: install  ## Record, verify and tamper with a sample run; needs only Python
	$(BIN)/bitexact demo

install: $(VENV)/.installed  ## Put the commands in .venv/bin

check: lint  ## Lint, types and the fast tests
	$(BIN)/pytest -q -m "not slow"

test: servers lint  ## Everything, on SQLite and on a real PostgreSQL and NATS
	$(BIN)/pytest -q

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --python-version 3.10 --cache-dir .mypy_cache/sdk sdks/python
	$(BIN)/lint-imports

format: $(VENV)/.developing  ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: servers $(VENV)/.developing  ## Measure speed and memory against their baselines
	$(BIN)/python -m bench

servers:  ## Install PostgreSQL and NATS on Debian, or name what is missing
	@sh scripts/ensure-servers.sh

pins:  ## Resolve the pinned requirements again; needs uv
	uv pip compile $(PIN) --group dev -o requirements/dev.txt
	uv pip compile $(PIN) -c requirements/dev.txt -o requirements/runtime.txt
PIN := pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate

clean:
	rm -rf $(VENV) .mypy_cache .ruff_cache .pytest_cache .import_linter_cache .hypothesis

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "BitExact's services need Python 3.11 or later: make PYTHON=python3.11 ..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements/runtime.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -r requirements/runtime.txt -e .
	@touch $@

$(VENV)/.developing: requirements/dev.txt $(VENV)/.installed
	$(BIN)/pip install --quiet -r requirements/dev.txt
	@touch $@
