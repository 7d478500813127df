PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install torch demo test test-slow lint bench gpu-check

install: $(INSTALLED)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info[:2] <= (3, 13) else \
		"emo_ssl needs Python 3.11 to 3.13. Name one, as in: make $(MAKECMDGOALS) PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# TORCH_BUILD=cpu or cu126 takes that build in place of PyPI's; see docs/install.md.
torch: | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check $$(grep '^torch==' constraints.txt)+$(TORCH_BUILD) \
		--index-url https://download.pytorch.org/whl/$(TORCH_BUILD)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip $(if $(TORCH_BUILD),torch)
	@test -f $@ || test -n "$(TORCH_BUILD)" || test "$$(uname)" != Linux || echo \
		"With torch's CUDA build, this downloads about 3 GB. No NVIDIA GPU? Press Ctrl-C, and add TORCH_BUILD=cpu."
	$(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: install
	$(BIN)/emo-ssl run experiment=demo

PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

TORCHEEG := benchmarks/.venv
TORCHEEG_PYTHON ?= python3.11

$(TORCHEEG)/.installed: benchmarks/torcheeg.txt constraints.txt
	$(TORCHEEG_PYTHON) -m venv $(TORCHEEG)
	$(TORCHEEG)/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt --requirement $<
	$(TORCHEEG)/bin/pip install --quiet --disable-pip-version-check --no-deps torcheeg==1.1.3
	@touch $@

# ROWS="dtw gscl" picks rows; only five of them need TorchEEG.
bench: install $(if $(filter end-to-end signals entropy batches faced,$(or $(ROWS),signals)),$(TORCHEEG)/.installed)
	@$(BIN)/python -m benchmarks $(ROWS)

# CHECKS="gscl resume" picks checks, and CHECKS=--cpu tries them without a GPU; see docs/scaling.md.
gpu-check: install
	@$(BIN)/python -m benchmarks.gpu_check $(CHECKS)
