PYTHON ?= python3
STUDY ?= canary
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run ui test lint benchmarks

run: .venv/.installed
	.venv/bin/triggerscope run $(STUDY)

ui: .venv/.installed
	.venv/bin/triggerscope ui

test: .venv/.installed-dev
	.venv/bin/pytest -n 3 --maxschedchunk 1

lint: .venv/.installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

benchmarks: .venv/.installed
	.venv/bin/pip install --quiet -c constraints.txt -e '.[benchmarks]'
	.venv/bin/python -m benchmarks $(ROWS) $(if $(PANEL),--panel $(PANEL))

.venv/.installed: PROJECT = .
.venv/.installed-dev: PROJECT = .[dev]
.venv/.installed .venv/.installed-dev: pyproject.toml constraints.txt
	@echo "Installing into .venv, which takes a few minutes."
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet -c constraints.txt -e '$(PROJECT)'
	@touch .venv/.installed $@
