# Every target sets up what it needs in .venv. System packages are listed in .ci/packages.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
BUILD := $(INSTALL) --no-build-isolation --no-deps --force-reinstall
SOURCES := pyproject.toml CMakeLists.txt \
  $(shell find csrc python export firmware_tools -type f -not -name '*.pyc' -not -name '*.so')
CPP := $(shell find csrc tests benchmarks -name '*.h' -o -name '*.cpp' -o -name '*.c')
PACKAGES := python/csi_edge export firmware_tools pi_wheels
# The tflite-runtime 2.14 tests need a Python of their own, with NumPy 1.
OLD_TFLITE := build/tflite-runtime

export PATH := $(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1
# ninja cannot use the job server of make before 4.4, and says so on every build.
unexport MAKEFLAGS

.PHONY: demo test test-clang lint format sanitize wheels test-wheels test-install test-system bench clean
.DELETE_ON_ERROR:

demo: $(VENV)/has-train
	bash examples/demo.sh demo

# TESTS has arguments for pytest. TEST_PATH is where the tests find outside programs.
TEST_PATH ?= $(PATH)
test: $(VENV)/has-dev $(OLD_TFLITE)
	PATH="$(BIN):$(TEST_PATH)" \
	  CSI_EDGE_TFLITE_PYTHON=$$(command -v $(abspath $(OLD_TFLITE))/bin/python) OMP_NUM_THREADS=1 \
	  pytest -n auto --maxprocesses 4 --dist loadfile -q -rs $(TESTS)

test-clang: $(VENV)/has-dev
	CXX=clang++ CXXFLAGS=-Werror $(BUILD) --upgrade --target build/clang/site \
	  -Cbuild-dir=build/clang/cmake .
	PYTHONPATH=$(abspath build/clang/site) CSI_EDGE_DATA= pytest -q tests/engine tests/formats

# radon's grade D starts at 21 branches in a function.
lint: $(VENV)/has-dev
	ruff check .
	ruff format --check .
	clang-format --dry-run --Werror $(CPP)
	PYTHONPATH=python lint-imports
	mypy
	radon cc --min D --show-complexity --output-file build/branches.txt $(PACKAGES)
	! grep . build/branches.txt

format: $(VENV)/has-dev
	ruff check --fix --select I .
	ruff format .
	clang-format -i $(CPP)

sanitize: $(VENV)/has-dev
	bash tests/sanitize.sh

# PI names targets such as aarch64-cp311; the default is all of them.
wheels: $(VENV)/has-wheels
	python -m pi_wheels $(PI)

test-wheels: wheels $(VENV)/has-dev
	pytest -q -m wheels -k '$(PI)' tests/wheels/test_under_qemu.py

test-install: $(VENV)/has-dev
	pytest -q -m wheels tests/wheels/test_install_routes.py

# Needs Debian's qemu-system-arm.
test-system: PI = aarch64-cp311
test-system: wheels $(VENV)/has-dev
	pytest -v -x -m wheels tests/system

bench: PI = aarch64-cp311
bench: $(VENV)/has-bench wheels
	bash benchmarks/all.sh

clean:
	rm -rf $(VENV) build dist demo

$(VENV)/has-tools: constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) scikit-build-core pybind11 cmake ninja
	touch $@

# A wheel and not an editable install, so that the tests see what users get.
$(VENV)/has-package: $(VENV)/has-tools $(SOURCES)
	$(BUILD) -Cbuild-dir=build/host .
	touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/has-package
	$(INSTALL) --no-build-isolation -Cbuild-dir=build/host '.[$*]'
	touch $@

# It has wheels for Python 3.11 alone; without one, those tests skip.
$(OLD_TFLITE): | $(VENV)/has-tools
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet --disable-pip-version-check \
	  tflite-runtime==2.14.0 safetensors tqdm 'numpy<2' || rm -r $@/bin
