PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# Another project's settings must not stand in for the site's or the tests'.
unexport DJANGO_SETTINGS_MODULE
# Tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo example serve test test-slow lint bench chaos

demo: $(READY)
	@$(BIN)/python manage.py demo $(ARGS)

example: $(READY)
	@$(BIN)/python -m examples $(NAME) $(ARGS)

serve: $(READY)
	@$(BIN)/python manage.py serve $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n 3 --dist worksteal -m "not slow" $(ARGS)

test-slow: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal -m slow $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(READY)
	$(BIN)/python -m chaos $(ARGS)

$(READY): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
	@touch $@
