PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
LATEST := build/latest
WHEEL_TESTS := tests/platforms/test_installed.py
DATABASE_TESTS := $(addprefix tests/, platforms/test_postgres.py \
	admin/test_access.py admin/test_access_peers.py admin/test_odd_content.py journal/test_steps.py \
	memory/test_records.py runtime/test_connections.py tasks/test_outbox.py testing/test_plugin.py \
	trust/test_grants.py trust/test_keys.py trust/test_rotation.py trust/test_tokens.py \
	usage/test_durability.py usage/test_surfaces.py)
SAMPLE_TESTS := $(addprefix tests/, \
	admin/test_access.py admin/test_console.py admin/test_tasks_detail.py agents api/test_hosts.py \
	api/test_streams.py api/test_tasks.py assets/test_querysets.py coordination/test_votes.py \
	discovery/test_search.py journal/test_steps.py llm/test_chat.py mcp/test_tools.py memory/test_records.py \
	observing/test_health.py runtime serving/test_endpoint.py space/test_entries.py tasks/test_outbox.py \
	tasks/test_tasks.py test_checks.py testing tools/test_functions.py trust/test_tokens.py \
	usage/test_surfaces.py web/test_consumers.py workers/test_bridge.py)

# Another project's settings must not stand in for the site's or the tests'.
unexport DJANGO_SETTINGS_MODULE
# Tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo example serve test test-slow test-postgres test-latest test-wheel lint bench chaos

demo: $(READY)
	@$(BIN)/python manage.py demo $(ARGS)

example: $(READY)
	@$(BIN)/python -m examples $(NAME) $(ARGS)

serve: $(READY)
	@$(BIN)/python manage.py serve $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n 3 --dist worksteal -m "not slow" $(ARGS)

test-slow: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal -m slow --ignore $(WHEEL_TESTS) $(ARGS)

test-postgres: $(READY)
	$(BIN)/python -m tests.programs postgres
	$(BIN)/python -m pytest -n 2 --dist worksteal --database postgres -m "not slow" $(DATABASE_TESTS) $(ARGS)
	$(BIN)/python -m pytest -n 2 --dist worksteal --database pooled -m "not slow" $(DATABASE_TESTS) $(ARGS)

test-latest: $(LATEST)/.installed
	$(LATEST)/bin/python -m pytest -n 3 --dist worksteal -m "not slow" $(SAMPLE_TESTS) $(ARGS)

test-wheel: $(READY)
	$(BIN)/python -m pytest $(WHEEL_TESTS) $(ARGS)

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

$(LATEST)/.installed: $(READY)
	folder=$$($(BIN)/python -m tests.programs python) && $(BIN)/uv venv --quiet --clear --python "$$folder/python3.13" $(LATEST)
	$(BIN)/uv pip install --quiet --python $(LATEST) -r requirements.txt "django>=6,<7"
	@touch $@
