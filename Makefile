PYTHON ?= python3
BIN := .venv/bin
LIBRARY := src/mslite/lite/libmslite.so
NATIVE_SOURCES := $(shell find src/mslite/ir src/mslite/lite/core src/mslite/lite/kernels \
	src/mslite/lite/builder -name '*.py' -o -name '*.[ch]' -o -name '*.fbs')

.PHONY: setup demo lint test test-gpu bench schema onnx-coverage

setup: $(LIBRARY)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

$(LIBRARY): .venv/installed $(NATIVE_SOURCES)
	$(BIN)/python -m mslite.lite.builder

demo: setup
	$(BIN)/mslite demo build/demo

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-gpu: setup
	$(BIN)/pip install --quiet --disable-pip-version-check "nvidia-cublas>=13,<14"
	MSLITE_REQUIRE_CUDA=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 tests/gpu -k cuda
	$(BIN)/python benchmarks/gpu.py $(if $(ZOO),--zoo $(ZOO))

bench: setup
	$(BIN)/python benchmarks/latency.py $(ZOO)

onnx-coverage: setup
	PYTHONPATH=tests $(BIN)/python -m onnx_nodes.coverage > docs/onnx-coverage.md

# By way of build/, because flatc also empties the __init__.py beside its output.
schema:
	flatc --python --gen-object-api --gen-onefile -o build/schema src/mslite/ir/file/schema.fbs
	cp build/schema/schema_generated.py src/mslite/ir/file/
