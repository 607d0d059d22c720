PYTHON ?= python$(shell cat .python-version)
# torch's build: cpu, cu126 (NVIDIA's driver 525 or later) or cu130 (580 or later). Empty is PyPI's, on Linux cu130.
TORCH ?=
BIN := .venv/bin
# WRAP is a command to run the tests under. Much of their time is spent waiting for Ray, so two halves run at once.
PYTEST = $(WRAP) $(BIN)/python -m pytest -p no:cacheprovider
FIRST_HALF := tests/asrl tests/cluster tests/index tests/language tests/test_bench.py tests/test_synth.py

.PHONY: setup demo test first-half second-half lint gpu
setup: .venv/installed

demo: .venv/installed
	$(BIN)/vog demo --out runs/demo

test: setup lint
ifdef TESTS
	$(PYTEST) $(TESTS)
else
	$(MAKE) --jobs 2 --keep-going first-half second-half
endif

first-half second-half: export OMP_NUM_THREADS = 1
first-half:
	$(PYTEST) $(FIRST_HALF)
second-half:
	$(PYTEST) $(FIRST_HALF:%=--ignore %)

gpu: .venv/installed
	$(BIN)/python -m pytest -m gpu -rP tests/test_gpu.py
	$(BIN)/vog bench train-gt5 train-gt5-32 train-p100 eval-gt5 eval-p100

lint: .venv/installed
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt $(TORCH:%=--extra-index-url https://download.pytorch.org/whl/%) --editable '.[dev]'
	touch $@
