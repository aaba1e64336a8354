PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install gpu-check

demo: install
	$(BIN)/tuner demo

test: install
	$(BIN)/python -m compileall -q tuner
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

# It installs nothing, so that it also runs where torch is given and Ray and Optuna cannot be had.
gpu-check:
	PYTHONPATH="$(CURDIR):$$PYTHONPATH" $(or $(wildcard $(BIN)/python),$(PYTHON)) benchmarks/gpu_check.py \
		$(if $(DATA),--data "$(DATA)") $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
