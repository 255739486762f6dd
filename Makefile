PYTHON ?= python3.11
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# Compiling all that is installed takes minutes, so Python caches only what is imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: matrix test lint types docs install

matrix: $(INSTALLED)
	$(BIN)/runparity run smoke -n 2

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" -p no:logging $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

types: $(INSTALLED)
	$(BIN)/mypy

docs: $(INSTALLED)
	$(BIN)/mkdocs build

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
