PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv

.PHONY: demo test test-unit bench lint kernels install constraints

demo: .venv/installed
	$(BIN)/armlane demo $(ARGS)

test: kernels
	$(BIN)/pytest -n 3 --dist loadscope $(ARGS)

test-unit: .venv/installed-dev
	$(BIN)/pytest -n 2 tests/unit $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m loadtest.bench $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Fills Numba's cache once. Otherwise the first tests all compile the same kernels at the same time.
kernels: .venv/installed-dev
	$(BIN)/python -c 'import armlane.runtime.preload'

install: .venv/installed

# Pins the latest release of every dependency.
constraints: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

.venv/installed: INSTALL_OPTIONS := --editable . --compile-bytecode
.venv/installed-dev: INSTALL_OPTIONS := --editable '.[dev]'
.venv/installed .venv/installed-dev: pyproject.toml constraints.txt .venv/created
	$(UV) pip install --quiet --python $(BIN)/python --constraints constraints.txt $(INSTALL_OPTIONS)
	touch $@

# uv finds the interpreter that .python-version names, or downloads it.
.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	touch $@

# Any Python can install uv. It runs outside this directory, where pyenv ignores .python-version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet --disable-pip-version-check uv
