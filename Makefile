# Each target sets up what it needs in .venv. Pass options as in: make run ARGS="--port 9000"
SUITABLE := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$p -c '$(SUITABLE)' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin

.PHONY: run test lint format openapi examples

run: .venv/installed
	@exec $(BIN)/egm serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

openapi: .venv/installed
	$(BIN)/egm openapi > .venv/openapi.json
	mv .venv/openapi.json openapi/openapi.json

# The OpenAPI document's examples are a real service's answers.
examples: .venv/installed
	bash -c 'source .ci/serve.sh; serve $(BIN)/egm; $(BIN)/python scripts/record_examples.py $$url'
	$(MAKE) openapi

.venv/created:
	@test -n "$(PYTHON)" || { echo "egm needs Python 3.11 or later. Name one: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) scripts/make_venv.py .venv
	@touch $@

.venv/installed: .venv/created pyproject.toml constraints.txt
	$(call install,.)
	@touch $@

.venv/installed-dev: .venv/created pyproject.toml constraints.txt
	$(call install,'.[dev]')
	@touch .venv/installed $@

# A newer Python may have no build of a tested version; pyproject.toml's ranges then apply.
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
install = $(PIP) --only-binary :all: --constraint constraints.txt --editable $(1) || $(PIP) --editable $(1)
