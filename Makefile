PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test simulate bench lint constraints

demo: $(INSTALLED)
	$(BIN)/capstan demo

# Each worker starts a control plane of its own, and spends much of its time waiting for it.
WORKERS ?= 3
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadfile --no-loadscope-reorder $(ARGS)

SEEDS ?= 1-200
simulate: $(INSTALLED)
	$(BIN)/python -m tests.seeded $(SEEDS) $(ARGS)

# PEER is the path of a Cluster Autoscaler binary. ARGS can name benchmarks: see docs/performance.md.
# For ARGS=bill, KARPENTER is the binary of its KWOK provider, and KARPENTER_CRDS a folder with its
# CRDs at any depth, such as its source.
NODES ?= 5000
TRACES ?= ../shared/traces
bench: $(INSTALLED)
	CAPSTAN_BENCH_PEER=$(PEER) CAPSTAN_BENCH_TRACES=$(TRACES) \
	CAPSTAN_BENCH_KARPENTER=$(KARPENTER) CAPSTAN_BENCH_KARPENTER_CRDS=$(KARPENTER_CRDS) \
	$(BIN)/python -m tests.benchmarks --nodes=$(NODES) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins whatever the environment holds now; upgrade a package there first.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
