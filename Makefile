# PYTHON=/path/to/python selects the interpreter; by default scripts/create_venv.sh finds one.
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint install

demo: $(VENV)/.installed
	$(BIN)/linkr run
	$(BIN)/linkr export customers --out out
	@echo
	@echo "The golden records are in out/golden.csv, and the report is out/report.html."
	@echo "For the web app and Dagster's UI, run '$(BIN)/linkr up' and open the addresses that it prints."

test: $(VENV)/.installed
	$(BIN)/pytest -n auto --dist worksteal

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt .python-version $(BIN)/python
	scripts/create_venv.sh $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# An empty rule: if the interpreter was uninstalled, this link dangles and the environment is created again.
$(BIN)/python:
