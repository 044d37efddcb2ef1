PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
# gensim has no build for Python 3.14, so the benchmarks run it in an environment of its own.
GENSIM_VENV := build/gensim
GENSIM_PYTHON ?= $(GENSIM_VENV)/bin/python
CHECK_VERSION := -c 'import sys; sys.exit(sys.version_info < (*map(int, "$(PYTHON_VERSION)".split(".")),))'

.PHONY: check-python demo test lint bench bench-quick sweep

check-python:
	@if test -e $(VENV)/pyvenv.cfg; then \
	    $(BIN)/python $(CHECK_VERSION) 2>/dev/null || { \
	        echo "$(VENV) does not run Python $(PYTHON_VERSION) or later; delete it and run make again" >&2; exit 1; }; \
	else \
	    $(PYTHON) $(CHECK_VERSION) 2>/dev/null || { \
	        echo "$(PYTHON) is missing or too old; install Python $(PYTHON_VERSION), or give its path: make PYTHON=path" >&2; exit 1; }; \
	fi

$(VENV)/.base: pyproject.toml | check-python
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[bench]"
	touch $@

$(GENSIM_VENV)/.installed:
	@python3.13 -m venv $(GENSIM_VENV) || { \
	    echo "gensim needs python3.13; or give an interpreter that has it: make GENSIM_PYTHON=path" >&2; exit 1; }
	$(GENSIM_VENV)/bin/pip install --quiet --disable-pip-version-check gensim
	touch $@

# make demo [CORPUS=path]
demo: $(VENV)/.base
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/demo.sh "$(CORPUS)"

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench CORPUS=path [GENSIM_PYTHON=path] [PEERS="path..."] [ARGS="more options of benchmarks/run.py"]
bench: $(VENV)/.bench $(if $(filter $(GENSIM_VENV)/%,$(GENSIM_PYTHON)),$(GENSIM_VENV)/.installed)
	$(BIN)/python benchmarks/run.py "$(CORPUS)" --gensim-python "$(GENSIM_PYTHON)" \
	    $(addprefix --peer ,$(PEERS)) $(ARGS)

bench-quick: override ARGS += --quick
bench-quick: bench

sweep: $(VENV)/.dev
	$(BIN)/python benchmarks/sweep.py "$(CORPUS)" $(ARGS)
