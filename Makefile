PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint

# IOPO data from the bundled seeds, with a small local model and no key.
demo: .venv/local
	$(BIN)/pairsmith build iopo --limit 12 --out out/demo

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/local: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[local]'
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[train,4bit,ray,japanese,dev]'
	touch $@
