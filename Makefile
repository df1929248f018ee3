PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt

.PHONY: demo test lint docs bounds oldest benchmark constraints

demo: .venv/.run
	$(BIN)/priorly fit examples/data/penguins.csv \
		"body_mass_g ~ flipper_length_mm + sex + (1 | species)" --seed 0

test: lint docs
	$(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

# Kernels raise an error where they would reach outside an array; callbacks report it as unraisable.
bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n 2 -W error::pytest.PytestUnraisableExceptionWarning
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m tests.fuzz 3000

# The tests with each dependency at the lower bound that pyproject.toml declares.
OLDEST := .venv/oldest
oldest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --only-binary :all: --no-deps \
		pyproject.toml --all-extras -o $(OLDEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(OLDEST)/bin/python -r $(OLDEST)/pins.txt -e . --group dev
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/oldest-kernels $(OLDEST)/bin/pytest -q -n 2 $(ARGS)

benchmark: .venv/.dev
	$(INSTALL) --group peers
	$(BIN)/python -m benchmarks $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --all-extras --group dev -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e . -r pyproject.toml --all-extras --group dev
	touch $@
