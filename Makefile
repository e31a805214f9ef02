# Each target first installs what it lacks: see scripts/setup.sh.
VENV := $(CURDIR)/.venv
PYTHON := $(VENV)/bin/python
JOBS ?= $(shell nproc)
MODELS ?= $(wildcard ../shared/models/*.tflite)
THREADS ?= 1

export PATH := $(VENV)/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export PIP_DISABLE_PIP_VERSION_CHECK := 1
export SLIPSTREAM_OLD_HOST_PYTHON := $(CURDIR)/.venv-tflite214/bin/python
export SLIPSTREAM_EMULATED_LIBRARY := $(CURDIR)/build/release/libslipstream_emulated.so
# One name for the compiler in every build, or ccache could not share their objects.
export CXX := $(if $(filter default,$(origin CXX)),c++,$(CXX))
unexport SLIPSTREAM_LIBRARY PYTHONPATH

.PHONY: build demo test test-long lint format bench wheel clean configure
.NOTPARALLEL:

# Builds the library and installs the package into .venv/.
build:
	@scripts/setup.sh build
	@echo "Building the library and installing the package into .venv/; the first time takes a few minutes"
	@$(PYTHON) -m pip install --quiet --no-build-isolation --config-settings=build-dir=build/package \
	  --config-settings=cmake.define.SLIPSTREAM_WERROR=$(or $(WERROR),OFF) '.[litert]'

# Classifies a photograph with and without Slipstream; with MODEL=file.tflite, times that model.
demo: build
	@$(if $(value MODEL),,scripts/setup.sh demo)
	@$(PYTHON) scripts/demo.py $(if $(value MODEL),"$$MODEL")

configure:
	@scripts/setup.sh build test
	cmake --preset release --log-level=WARNING

# With the same flags as the preset has, ccache serves the package's objects to the tests' build.
test test-long bench: WERROR := ON
test-long: export SLIPSTREAM_LONG ?= 10
test test-long: configure build
	cmake --build --preset release
	ctest --test-dir build/release --output-on-failure
	$(if $(filter test-long,$@),SLIPSTREAM_LONG=10) $(PYTHON) -m pytest --numprocesses=$(JOBS) --quiet \
	  $(if $(filter test-long,$@),--long)

lint: configure
	@scripts/setup.sh lint
	ruff check .
	ruff format --check .
	mypy
	$(PYTHON) scripts/lint_cpp.py build/release

format:
	@scripts/setup.sh lint
	ruff format .
	$(PYTHON) scripts/lint_cpp.py --format

# Whole models paired against LiteRT, then the kernels.
bench: configure build
	cmake --build --preset release --target slipstream_benchmarks
	$(if $(MODELS),$(PYTHON) -m slipstream bench --threads $(THREADS) --keep-going $(MODELS),$(MAKE) demo)
	build/release/slipstream_benchmarks

wheel:
	@scripts/setup.sh build wheel
	rm -rf build/wheel
	$(PYTHON) -m pip wheel --quiet --no-deps --no-build-isolation --config-settings=build-dir=build/package \
	  --wheel-dir build/wheel .
	auditwheel repair --wheel-dir dist build/wheel/*.whl

clean:
	rm -rf build dist
