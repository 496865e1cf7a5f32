# Each target builds .venv first if it must.
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: demo test test-slurm lint install

demo: install
	$(BIN)/densemble run --preset quick --cores $(CORES) --quiet rules
	@cat results/quick/table.md

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# Needs root and Debian's SLURM packages; see docs/cluster.md.
test-slurm: .venv/installed-dev
	trap 'tests/local-slurm.sh stop' EXIT; \
	ACCOUNTING=0 tests/local-slurm.sh start && tests/local-slurm.sh run $(BIN)/pytest -m slurm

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
