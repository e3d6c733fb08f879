PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo ui test test-fast test-faults test-lowest lint bench bench-morning constraints

demo: $(READY)  ## One late load on a throw-away Airflow
	@$(BIN)/python -m dev.demo

ui: $(READY)  ## The same Airflow with all the examples, left running
	@$(BIN)/python -m dev.ui

test: $(READY)  ## All tests but the faults
	$(BIN)/pytest --ignore tests/faults

test-fast: $(READY)  ## Those that need no running Airflow
	$(BIN)/pytest --ignore tests/faults --ignore tests/e2e

test-faults: $(READY)  ## Outages and kills on a real deployment; needs PostgreSQL
	$(BIN)/pytest tests/faults

test-lowest: $(READY)  ## The fast tests on the lowest declared versions
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-lowest
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)-lowest --resolution lowest-direct -e '.[dev,ics]'
	$(VENV)-lowest/bin/pytest --ignore tests/faults --ignore tests/e2e

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	@set -e; for name in timetable history catalog query_email forecast; do $(BIN)/python -m dev.bench.$$name; echo; done

bench-morning: $(READY)  ## Ours against stock Airflow; needs PostgreSQL
	@$(BIN)/python -m dev.bench.morning

constraints: $(READY)  ## Pin the development set anew
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o constraints.txt

$(READY): pyproject.toml constraints.txt
	@echo "Installing into $(VENV) ..."
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check "$$(grep '^uv==' constraints.txt)"
	@$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[dev,ics]'
	@touch $@
