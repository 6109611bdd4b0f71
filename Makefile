# The tasks are in make.py, which also runs where there is no make. They need only Python.

PYTHON ?= python3
TASKS := demo test lint lab book gpu cpu install lock

.PHONY: $(TASKS) test-lowest test-mutants test-projects test-pretrained test-wine bench

$(TASKS):
	@$(PYTHON) make.py $@ $(ARGS)

test-lowest:
	@$(PYTHON) make.py --venv .tools/lowest --python 3.10 --lowest test $(ARGS)

test-mutants: install
	.venv/bin/python tests/exercises/mutation.py $(ARGS)

test-projects:
	@$(PYTHON) make.py test -n 0 -s tests/book/solved_projects.py $(ARGS)

test-wine: install
	tests/wine.sh $(ARGS)

# PyTorch and transformers get an environment of their own. Name one that you have with TORCH_PYTHON=...
TORCH_PYTHON ?= .tools/torch/bin/python
PEERS := $(if $(filter .tools/torch/bin/python,$(TORCH_PYTHON)),.tools/torch/.installed)

bench: install $(PEERS)
	.venv/bin/python benchmarks/run.py --torch-python $(TORCH_PYTHON) $(ARGS)

test-pretrained: $(PEERS)
	@TORCH_PYTHON=$(TORCH_PYTHON) $(PYTHON) make.py test -n 0 tests/pretrained/real_models.py $(ARGS)

.tools/torch/.installed: Makefile | install
	.venv/bin/python -m venv .tools/torch
	.tools/torch/bin/python -m pip install --quiet torch==2.13.0 transformers==5.27.1 peft numpy sacrebleu lazy-loader platformdirs
	@touch $@
