# Each target builds .venv first if it must.
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: demo test test-slurm lint install thirty

demo: install
	$(BIN)/densemble run --preset quick --cores $(CORES) --quiet rules
	@cat results/quick/table.md

# Two workers fill two cores, and idle threads of BLAS and torch would spin against each other.
test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

# Needs root and Debian's SLURM packages; see docs/architecture.md.
test-slurm: .venv/installed-dev
	trap 'tests/local-slurm.sh stop' EXIT; \
	ACCOUNTING=0 tests/local-slurm.sh start && tests/local-slurm.sh run $(BIN)/pytest -m slurm

# The 30-member study on a one-node SLURM. Needs what test-slurm needs, and Graphviz.
CPUS := $(shell getconf _NPROCESSORS_ONLN)
THIRTY := snakemake --configfile workflow/presets/thirty.yaml --profile slurm --max-threads $(CPUS)
KEPT := results/thirty-members
thirty: install docs/figures/rules.png
	trap 'tests/local-slurm.sh stop' EXIT; \
	NODE_CPUS=$(CPUS) ACCOUNTING=0 tests/local-slurm.sh start && tests/local-slurm.sh run $(BIN)/$(THIRTY)
	mkdir -p $(KEPT)
	cd results/thirty && cp -r table.md table.csv ensemble-sizes.csv figures $(CURDIR)/$(KEPT)
	cp docs/figures/rules.png $(KEPT)
	{ echo '$(THIRTY)'; echo 'on one node of $(CPUS) cores'; grep Elapsed $$(ls -t .snakemake/log/* | head -1); \
		echo; $(BIN)/densemble status thirty; } > $(KEPT)/run.txt
	test $$(du --summarize --bytes $(KEPT) | cut -f 1) -lt 3000000

docs/figures/rules.png: Snakefile $(wildcard workflow/rules/polarimetry*.smk workflow/rules/polarimetry/*.smk) | install
	$(BIN)/snakemake --rulegraph dot $(addprefix results/full/,table.md figures/angles.png ensemble-sizes.csv model) \
		| dot -Tpng -Grankdir=LR -Gdpi=110 -Granksep=0.3 -Gnodesep=0.2 -o $@

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/mypy
	$(BIN)/snakemake --lint
	for preset in workflow/presets/*.yaml; do $(BIN)/snakemake --lint --configfile $$preset || exit; done

install: .venv/installed

.venv/installed: envs/requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r envs/requirements.txt -e .
	touch $@

.venv/installed-dev: envs/requirements-dev.txt .venv/installed
	$(BIN)/python -m pip install --quiet -r envs/requirements-dev.txt
	touch $@

# ixpeobssim, in an environment of its own. The tests use it where DENSEMBLE_XPBIN names this file.
.venv/xpbin/bin/xpbin: envs/requirements-xpbin.txt | .venv/installed
	$(PYTHON) -m venv .venv/xpbin
	.venv/xpbin/bin/python -m pip install --quiet -r $<
	touch $@
