PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OTHER_PYTHON ?= python3.12
OLDEST_VENV ?= .venv-oldest
LENS_VENV := .venv-transformer-lens
CIRCUIT_VENV := .venv-auto-circuit
WORKERS ?= --numprocesses 2 --dist worksteal
WEIGHTS ?= gpt2-lora-pointer-seed1
CELL ?= pythia-160m-deduped left
READY := $(VENV)/.ready

.PHONY: figures reference check check-survey test test-slow test-system test-oldest test-all lint format bench

figures: $(READY)
	$(BIN)/hopdepth run figures

reference: $(READY)
	$(BIN)/hopdepth run --preset reference $(addprefix --configfile ,$(REFERENCE))
	$(BIN)/python reproduction/publish.py $(addprefix --configfile ,$(REFERENCE))

check: $(READY)
	$(BIN)/python reproduction/check.py results/reference/conclusions/weights/$(WEIGHTS)

check-survey: $(READY)
	$(BIN)/python reproduction/check.py $(CELL)

test: $(READY)
	$(BIN)/pytest $(WORKERS) $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest $(WORKERS) -m "slow and not system" $(ARGS)

test-system: $(READY)
	$(BIN)/pytest -m system $(ARGS)

test-oldest: $(OLDEST_VENV)/.ready
	$(OLDEST_VENV)/bin/pytest $(WORKERS) $(ARGS)

test-all: test test-slow test-system test-oldest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(abspath $(BIN)):$$PATH" snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

format: $(READY)
	$(BIN)/python -m hopdepth.pipeline.settings.reference
	$(BIN)/python -m hopdepth.pipeline.report.terms
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	PATH="$(abspath $(BIN)):$$PATH" snakefmt Snakefile rules

bench: $(READY) $(LENS_VENV)/.ready $(CIRCUIT_VENV)/.ready
	$(BIN)/python benchmarks/run.py --transformer-lens-python $(LENS_VENV)/bin/python --auto-circuit-python $(CIRCUIT_VENV)/bin/python $(ARGS)

$(LENS_VENV)/.ready: benchmarks/transformer_lens.txt
$(CIRCUIT_VENV)/.ready: benchmarks/auto_circuit.txt
$(LENS_VENV)/.ready $(CIRCUIT_VENV)/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --requirement $<
	touch $@

$(OLDEST_VENV)/.ready: pyproject.toml
	$(OTHER_PYTHON) -m venv $(OLDEST_VENV)
	sed -nE 's/^    "([a-z-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' $< > $(OLDEST_VENV)/lower-bounds.txt
	$(OLDEST_VENV)/bin/pip install --constraint $(OLDEST_VENV)/lower-bounds.txt --editable ".[dev]"
	touch $@

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hopdepth needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
