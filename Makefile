# `make lab` and `make test` need only Python 3.14 or later. Each creates its own environment.
PYTHON ?= $(shell for python in python3.14 python3 python3.15; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null && echo $$python && break; done)

.PHONY: lab test test-generic lint docs

lab: .venv/lab/ready
	.venv/lab/bin/jupyter lab $$([ "$$(id -u)" = 0 ] && echo --allow-root) $(ARGS) notebooks/01_first_steps.ipynb

test: .venv/test/ready
	$(<D)/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup $(ARGS)

test-generic:
	RBM_WIDGETS_CPU=generic $(MAKE) test ARGS="tests/engine tests/tools"

docs: .venv/test/ready
	.venv/test/bin/mkdocs build --quiet

# Checking js/ needs Node 26.
lint: .venv/test/ready node_modules
	.venv/test/bin/ruff check .
	.venv/test/bin/ruff format --check .
	.venv/test/bin/mypy
	.venv/test/bin/lint-imports --no-cache
	npm run --silent check

.venv/lab/ready: EXTRAS =
.venv/test/ready: EXTRAS = [test,lint]
.venv/%/ready: pyproject.toml
	@test -n "$(PYTHON)" || { echo "Python 3.14 or later is needed: name one with PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@

node_modules: package.json
	npm install --silent
	touch $@
