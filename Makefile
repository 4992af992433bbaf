# Each target works from a fresh clone with only Python 3.11+ and make.
PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
INSTALL := $(PIP) --editable

# On Linux, PyPI's torch brings 2.7 GB of CUDA libraries. Without an NVIDIA GPU, TORCH=cpu takes PyTorch's own
# CPU build if it can be had. TORCH=pypi takes PyPI's regardless.
TORCH ?= $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi --list-gpus > /dev/null 2>&1 && echo cpu || echo pypi)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: demo install test lint gpu benchmark pins

demo: install  ## Train the bundled example, serve it and print a request to try
	$(BIN)/densor demo --port $(PORT)

install: .venv/installed  ## Put the `densor` command in .venv/bin

# Beside another worker, torch's threads would wait for each other, which makes some tests ten times slower.
test: .venv/installed-dev  ## Run the tests; PYTEST_ADDOPTS passes options
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev  ## Check style, types and the order of the layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: .venv/installed-dev .venv/installed-benchmarks  ## Run the GPU tests and the GPU benchmark
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.speed --device cuda

benchmark: .venv/installed-benchmarks  ## Time Densor against its peers; see docs/performance.md
	for name in speed frames serving files calls; do $(BIN)/python -m benchmarks.$$name || exit; done

pins:  ## Pin the newest versions that pyproject.toml allows, except torch
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet --editable '.[dev,benchmarks]' $$(grep '^torch==' constraints.txt)
	build/pins/bin/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, which takes a few minutes the first time"
	@[ "$(TORCH)" != cpu ] || $(PIP) --no-deps --retries 1 --index-url $(TORCH_INDEX) torch 2> /dev/null \
	  || echo "No CPU build of torch could be had, so pip takes its usual one"
	$(INSTALL) .
	@touch $@

.venv/installed-%: .venv/installed
	$(INSTALL) '.[$*]'
	@touch $@
