# Each target sets up what it needs in $(VENV). Choose the interpreter with PYTHON=python3.14.
PYTHON ?= python3
VENV ?= .venv
RUN ?= runs/quickstart

.PHONY: install quickstart examples test lint bench

install: $(VENV)/.has-test

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@

quickstart: install
	bin/train --config configs/quickstart.toml --out $(RUN)
	bin/predict $(RUN) "Compute the eigenvalues of a square ___." --tags linalg
	bin/predict $(RUN) "Convert the string to a ___ number." --tags fractions
	bin/predict $(RUN) "Send data to the ___ and wait for its reply." --tags smtplib

examples: install
	for example in examples/*.py; do $(VENV)/bin/python $$example || exit 1; done

test: install
	$(VENV)/bin/python -m pytest --quiet --numprocesses 2 --dist loadfile

lint: $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: $(VENV)/.has-bench
	@test -n "$(DATA)" || { echo "usage: make bench DATA=FOLDER [FLAGS=...]" >&2; exit 2; }
	@$(VENV)/bin/python -m benchmarks.speed "$(DATA)" $(FLAGS)
