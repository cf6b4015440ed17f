# Each target first installs what it needs into .venv.

PYTHON ?= python3
SUBSTRATE ?= prisoners_dilemma_in_the_matrix__arena
TRAIN_SECONDS ?= 180
RUN ?= runs/quickstart-$(shell date +%Y%m%d-%H%M%S)
RUN := $(RUN)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
# pip compiles nothing, so modules must be free to cache their bytecode as they are first used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test pytest lint kernels test-tensorflow benchmark gpu floors install

train: .venv/installed
	$(BIN)/substrates-rl train "$(SUBSTRATE)" --recipe basic --seconds $(TRAIN_SECONDS) --out "$(RUN)"
	$(BIN)/substrates-rl evaluate "$(RUN)" --episodes 4
	$(BIN)/substrates-rl watch "$(RUN)" --out "$(RUN)/self_play.gif"

test: lint pytest

pytest: kernels
	$(BIN)/pytest -q -n logical --maxprocesses 8 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiled once here, and not by each of pytest's processes.
kernels: .venv/installed-dev
	$(BIN)/python -c "import substrates_rl.training.trainer"

test-tensorflow: .venv/installed-dev
	TEST_TENSORFLOW=1 $(BIN)/pytest -q -s tests/players/test_against_tensorflow.py

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed.training

# For a machine with a GPU. GPU_PYTHON may name an environment that has a CUDA build of torch.
GPU_PYTHON ?= $(BIN)/python
gpu: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),.venv/installed-dev)
	$(GPU_PYTHON) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no CUDA GPU.')"
	$(GPU_PYTHON) -c "import substrates_rl.training.trainer"
	$(GPU_PYTHON) -m pytest -q -n 4 tests/training/test_devices.py -k on_the_gpu
	$(GPU_PYTHON) -m benchmarks.speed.gpu

# The main job in brief, with every dependency at the oldest version that pyproject.toml allows.
# torch comes from constraints.txt, unless TORCH=floor, which downloads several GB on Linux.
FLOORS := .venvs/floors$(if $(filter floor,$(TORCH)),-torch)
floors: export SUBSTRATES_RL_CACHE := $(FLOORS)/job/cache
floors: export NUMBA_CACHE_DIR := $(FLOORS)/job/kernels
floors: $(FLOORS)/installed
	rm -rf $(FLOORS)/job
	$(FLOORS)/bin/substrates-rl train coins --recipe auto --seconds 5 --out $(FLOORS)/job/run
	$(FLOORS)/bin/substrates-rl evaluate $(FLOORS)/job/run --episodes 1
	$(FLOORS)/bin/substrates-rl watch $(FLOORS)/job/run --max-steps 20 --out $(FLOORS)/job/a.gif
	$(FLOORS)/bin/substrates-rl watch $(FLOORS)/job/run --max-steps 20 --out $(FLOORS)/job/a.mp4
	$(FLOORS)/bin/substrates-rl report $(FLOORS)/job/run --out $(FLOORS)/job/report.html
	$(FLOORS)/bin/python -m pytest -q tests/exports tests/browser tests/evaluation/test_recording.py

$(FLOORS)/installed: pyproject.toml constraints.txt tools/floors.py
	$(PYTHON) -m venv --clear $(FLOORS)
	$(PYTHON) -m tools.floors $(if $(filter floor,$(TORCH)),,constraints.txt) > $(FLOORS)/pins.txt
	$(FLOORS)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		-c $(FLOORS)/pins.txt -e ".[dask,dev]"
	touch $@

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[dev]"
	touch .venv/installed $@
