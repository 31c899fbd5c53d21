PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP ?= $(BIN)/python -m pip
INSTALL := $(PIP) install --no-compile --constraint constraints.txt --editable
LIBRARY := $(VENV)/.installed-library
TOOLS := $(VENV)/.installed-tools

.PHONY: demo test lint install

demo: $(LIBRARY)
	$(BIN)/nidt demo

# The two workers would slow each other with threads of their own. Each starts on an unbroken half of the tests,
# so few fixtures are built twice, and the first to finish takes over part of the rest.
test: $(TOOLS)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(TOOLS)

$(LIBRARY): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(TOOLS): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]"
	touch $@ $(LIBRARY)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
