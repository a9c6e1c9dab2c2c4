# Every target sets up what it needs in .venv, with nothing but Python and make installed.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint requirements.txt
PACKAGE := airflow_provider_serverless_sort
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadfile
KERNEL_TESTS := tests/engine/native/test_kernels.py tests/engine/formats tests/engine/keys tests/engine/shuffle \
	$(wildcard tests/engine/jobs/test_*.py)
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo ui test test-checked test-cloud lint bench requirements

## Generate, profile, sort and validate 1 GB in a throw-away Airflow.
demo: .venv/package.stamp
	@$(BIN)/python -m $(PACKAGE).demo run dags/terasort.py --report build/terasort.html

## Start Airflow on 127.0.0.1 with the example DAGs.
ui: .venv/package.stamp
	@$(BIN)/python -m $(PACKAGE).demo ui dags --port $(or $(PORT),8080)

test: .venv/dev.stamp
	$(PYTEST) $(ARGS)
	$(if $(ARGS),,$(MAKE) test-checked)

## The tests of everything that kernels do, on kernels built with bounds checks.
test-checked: .venv/dev.stamp
	SERVERLESS_SORT_CHECK_BOUNDS=1 $(BIN)/python -m $(PACKAGE).engine.native
	SERVERLESS_SORT_CHECK_BOUNDS=1 $(PYTEST) $(or $(ARGS),$(KERNEL_TESTS))

## Every test on the stand-ins for Lambda, Kubernetes and Code Engine, the slow ones included.
test-cloud: .venv/dev.stamp
	$(BIN)/python -m pytest -m "" $(or $(ARGS),tests/cloud)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

## Time the workloads beside DuckDB and Polars.
bench: .venv/bench.stamp
	$(BIN)/python -m benchmarks.bench $(ARGS)

## Pin the versions that the targets above install. ARGS=--upgrade moves them on.
requirements: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --group bench \
		--no-annotate --custom-compile-command "make requirements" --output-file requirements.txt $(ARGS) pyproject.toml

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/package.stamp: pyproject.toml requirements.txt | $(BIN)/uv
	@echo "Installing into .venv"
	@$(INSTALL) --editable ".[compiler,metabolomics]"
	@echo "Compiling"
	@$(BIN)/python -m compileall -q $(PACKAGE)
	@$(BIN)/python -m $(PACKAGE).engine.native
	@touch $@

# Kernels for every processor are compiled here, so that no test of a wheel or a remote worker waits for them.
.venv/dev.stamp: .venv/package.stamp
	@$(INSTALL) --editable ".[ibm]" --group dev
	@$(BIN)/python -m $(PACKAGE).engine.native --all
	@touch $@

.venv/bench.stamp: .venv/package.stamp
	@$(INSTALL) --group bench
	@touch $@
