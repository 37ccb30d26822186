# Each target sets up .venv by itself, and needs only Python 3.14 or later.
VENV ?= .venv
BIN := $(VENV)/bin

# Python 3.14 comes first, because onnxruntime has no build for 3.15. The second pass runs outside this directory,
# where a version manager does not insist on .python-version.
PRINT_EXECUTABLE := 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)'
ifndef PYTHON
PYTHON := $(shell for directory in . /; do for name in python3.14 python3 python3.15; do \
	(cd $$directory && $$name -c $(PRINT_EXECUTABLE)) 2>/dev/null && exit; done; done)
endif

# These are expanded in recipes, when the environment exists.
OMITTED_PLUGINS = $(shell $(BIN)/python -c 'import sys; print("plugins/embeddings" * (sys.version_info >= (3, 15)))')
PLUGINS = $(filter-out $(OMITTED_PLUGINS),$(patsubst %/pyproject.toml,%,$(wildcard plugins/*/pyproject.toml)))
REPORT_OMITTED = $(if $(OMITTED_PLUGINS),@echo "Left out the embeddings plugin: onnxruntime needs Python 3.14.")

.PHONY: demo test test-fast lint types bench docs

demo: $(VENV)/.core
	$(BIN)/cbrkit solve examples/penguins/penguins.yaml bill_length_mm=45 bill_depth_mm=18 flipper_length_mm=195 island=Dream --explain

test: lint types
	$(REPORT_OMITTED)
	$(BIN)/pytest -n auto $(PYTEST_ARGS)
	$(REPORT_OMITTED)

test-fast: $(VENV)/.dev
	$(BIN)/pytest -n auto -m "not slow" $(PYTEST_ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo

types: $(VENV)/.dev
	$(BIN)/mypy --strict cbrkit $(wildcard $(addsuffix /cbrkit_*/,$(PLUGINS))) examples/claims_service/service.py

bench: $(VENV)/.bench
	$(BIN)/python -m tests.benchmarks $(ONLY)

docs: $(VENV)/.dev
	$(BIN)/python -m docs.generators
	$(BIN)/python docs/plot_speed.py

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.14 or later was not found; name it with PYTHON=/path/to/python))
	"$(PYTHON)" -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml $(wildcard plugins/*/pyproject.toml) | $(BIN)/pip
	$(BIN)/pip install --quiet -e ".[$*]" $(addprefix -e ./,$(PLUGINS))
	touch $@
