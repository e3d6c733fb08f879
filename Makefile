PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# The site generator and pre-commit have their own environment, so that they cannot change Airflow's packages.
TOOLS := $(VENV)-tools
# The day of Airflow 3.3.0. The SQL Server emulator that the tests use is younger.
AS_OF := --exclude-newer 2026-07-08 --exclude-newer-package pysqlbridge=false --exclude-newer-package pyopenvba=false
# mysqlclient has no wheel for Linux. Where it cannot be built, the MySQL tests skip.
PYTHON_H = $$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h
CAN_BUILD_MYSQL = pkg-config --exists libmariadb && command -v cc && test -f "$(PYTHON_H)"
EXTRAS = dev,ics$$({ $(CAN_BUILD_MYSQL); } >/dev/null 2>&1 && echo ,dev-mysql)
# One process for each core. A file stays in one process, as its tests share fixtures.
PROCESSES ?= auto
FAST := --ignore tests/faults --ignore tests/e2e -n $(PROCESSES) --maxprocesses 4 --dist loadfile
# With this set, every process would compile the package and the tests anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help docs reference hooks demo tutorial ui test test-fast test-unit test-e2e test-faults test-upgrade test-celery test-warehouses test-lowest test-next simulate lint bench bench-morning gallery constraints

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "make %-14s %s\n", $$1, $$2}' Makefile

demo: $(READY)  ## Show one late load on a temporary Airflow
	@$(BIN)/python -m dev.demo

tutorial: $(READY)  ## Start an empty temporary Airflow for the tutorial
	@$(BIN)/python -m dev.tutorial

ui: $(READY)  ## Start a temporary Airflow with all the examples
	@$(BIN)/python -m dev.ui

# One after the other, since the real schedulers need both cores to keep up.
test: test-fast test-e2e  ## All tests but the faults

test-e2e: $(READY)  ## The tests on a real scheduler
	$(BIN)/pytest tests/e2e

test-fast: $(READY)  ## The tests that need no running Airflow
	$(BIN)/pytest $(FAST)

test-unit: $(READY)  ## The tests that need no Airflow or database, and are not marked slow
	$(BIN)/pytest $(FAST) -m unit

test-faults: $(READY)  ## Outages and kills on real deployments, two at a time; needs PostgreSQL
	$(BIN)/pytest tests/faults -n 2 --dist loadfile --ignore tests/faults/test_upgrade.py --ignore tests/faults/test_celery.py

test-upgrade: $(READY)  ## Each earlier release, replaced by this one in the middle of a late morning
	$(BIN)/pytest tests/faults/test_upgrade.py

test-celery: $(READY)  ## A late morning on two Celery workers; needs PostgreSQL and redis-server
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-celery
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)-celery -c constraints.txt -e '.[dev,dev-celery]'
	@echo "The morning runs in real time, and prints nothing for about four minutes."
	$(VENV)-celery/bin/pytest tests/faults/test_celery.py

test-warehouses: $(READY)  ## Cloud warehouses, Oracle, Trino, ODBC and file stores: real drivers, stand-in servers
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-warehouses
	$(BIN)/uv pip install --quiet --python $(VENV)-warehouses -e '.[dev]' -r tests/warehouses/requirements.txt
	$(VENV)-warehouses/bin/pytest tests/warehouses
	$(VENV)-warehouses/bin/pytest tests/readiness/files/test_file_sensor_s3.py tests/messaging/attachments/test_save_to.py

simulate: $(READY)  ## Ten thousand random days of a catalog, in simulated time
	$(BIN)/python -m dev.simulation

test-lowest: $(READY)  ## The fast tests on the lowest declared versions, in an Airflow of their day
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-lowest
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)-lowest --resolution lowest-direct $(AS_OF) \
		-e ".[$(EXTRAS)]"
	$(VENV)-lowest/bin/pytest $(FAST)

test-next: $(READY)  ## All tests but the faults, on Airflow's newest release or pre-release
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-next
	@# Pinning Airflow first keeps other packages' pre-releases out.
	echo apache-airflow | $(BIN)/uv pip compile - --quiet --prerelease allow --no-annotate \
		| grep -E '^apache-airflow(-core|-task-sdk)?==' > $(VENV)-next/airflow.txt
	@cat $(VENV)-next/airflow.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)-next -r $(VENV)-next/airflow.txt -e ".[$(EXTRAS)]"
	$(VENV)-next/bin/pytest $(FAST)
	$(VENV)-next/bin/pytest tests/e2e

lint: $(READY)  ## Check style, formatting, types and the order of imports between packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(TOOLS)/.ready | $(READY)  ## Build the manual into site/; fails on a broken link or a stale reference
	$(BIN)/python -m dev.docs.reference --check
	$(TOOLS)/bin/python -m dev.docs.site

reference: $(READY)  ## Generate docs/reference/ from the code
	$(BIN)/python -m dev.docs.reference

hooks: $(TOOLS)/.ready  ## Install a git hook that runs `make lint` and `make docs` before each commit
	$(TOOLS)/bin/pre-commit install

bench: $(READY)  ## Measure each part, for the performance figures; needs PostgreSQL
	@set -e; for name in timetable history catalog query_email forecast month; do $(BIN)/python -m dev.bench.$$name; echo; done
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --target $(VENV)-peers pandas polars
	@PYTHONPATH=$(VENV)-peers $(BIN)/python -m dev.bench.files

bench-morning: $(READY)  ## Compare a late morning with stock Airflow; needs PostgreSQL
	@$(BIN)/python -m dev.bench.morning

gallery: $(READY)  ## Every kind of notice in every language, as pages and pictures
	@$(BIN)/python -m dev.gallery

constraints: $(READY)  ## Update the pinned development packages
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o constraints.txt

$(TOOLS)/.ready: dev/docs/requirements.txt | $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(TOOLS)
	$(BIN)/uv pip install --quiet --python $(TOOLS) -r $<
	@touch $@

$(READY): pyproject.toml constraints.txt
	@echo "Installing into $(VENV) ..."
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check "$$(grep '^uv==' constraints.txt)"
	@$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e ".[$(EXTRAS)]"
	@touch $@
