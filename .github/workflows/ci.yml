name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: envs/requirements*.txt
      - name: Install
        run: make .venv/installed-dev
      - name: Lint, test, and run the smoke preset through SLURM
        run: sudo --preserve-env env "PATH=$PATH" bash .ci/run
