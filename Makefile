PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := $(shell find src python -name '*.rs' -o -name '*.py' -o -name '*.pyi' \
	-o -name '*.html' -o -name '*.css' -o -name '*.js') \
	Cargo.toml Cargo.lock pyproject.toml

.PHONY: demo test lint bench wheel

demo: $(VENV)/.package
	$(BIN)/classicnets demo

test: $(VENV)/.package $(VENV)/.group-dev
	cargo test --locked
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(VENV)/.package $(VENV)/.group-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports --no-cache
	cargo fmt --check
	cargo clippy --locked --all-targets --features python -- -D warnings

# `make bench SUITES="radial mlp"` runs only those.
bench: $(VENV)/.package $(VENV)/.group-bench
	$(BIN)/python benches/run.py $(SUITES)

# Linking with zig against an old glibc makes the wheel run on any Linux since 2014.
wheel: $(VENV)/.group-wheel
	rm -rf dist
	PATH="$(abspath $(BIN)):$$PATH" maturin build --release --zig --compatibility manylinux2014 --out dist
	$(BIN)/maturin sdist --out dist

$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1" "maturin>=1.10,<2"
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.tools
	$(BIN)/pip install --quiet --group $*
	touch $@

# Tests and benchmarks run against the installed release wheel, as users do.
$(VENV)/.package: $(SOURCES) $(VENV)/.tools
	rm -rf target/wheels
	$(BIN)/maturin build --release --interpreter $(BIN)/python --out target/wheels
	$(BIN)/pip uninstall --quiet --yes classicnets
	$(BIN)/pip install --quiet target/wheels/*.whl
	touch $@
