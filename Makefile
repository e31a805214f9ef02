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
# The same for the paths of the unity files, which each build folder has its own copy of.
export CCACHE_BASEDIR := $(CURDIR)
unexport SLIPSTREAM_LIBRARY PYTHONPATH

.PHONY: build demo test test-long test-arm test-arm-quick build-arm build-clang lint format bench bench-arm
.PHONY: test-avx512 test-sanitizers fuzz wheel test-wheel clean configure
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
test test-long test-arm test-arm-quick bench: WERROR := ON
test-long: export SLIPSTREAM_LONG ?= 10
test test-long: configure build
	cmake --build --preset release
	$(PYTHON) scripts/check_kernel_symbols.py build/release
	ctest --test-dir build/release --output-on-failure
	$(if $(filter test-long,$@),SLIPSTREAM_LONG=10) $(PYTHON) -m pytest --numprocesses=$(JOBS) --quiet \
	  $(if $(filter test-long,$@),--long)

# The C++ tests under the address and undefined-behaviour sanitizers; the pool and the executor under the thread
# sanitizer, which cannot follow a fork. Their runtimes fail where addresses are very random, so that is turned off.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)
test-sanitizers: configure
	@scripts/setup.sh sanitizers
	cmake --build --preset release --target slipstream_race_tests
	$(FIXED_ADDRESSES) build/release/slipstream_race_tests --gtest_brief=1 --gtest_filter='-*Fork*'
	cmake --preset sanitize --log-level=WARNING
	cmake --build --preset sanitize
	$(FIXED_ADDRESSES) build/sanitize/slipstream_tests --gtest_brief=1

build-arm:
	@scripts/setup.sh build arm
	cmake --preset arm --log-level=WARNING
	cmake --build --preset arm
	$(PYTHON) scripts/check_kernel_symbols.py build/arm

# Under QEMU. Models are compared with what this machine's build gives.
test-arm test-arm-quick: build build-arm
	@scripts/setup.sh test arm_python
	$(PYTHON) -m pytest --numprocesses=$(JOBS) --quiet tests/emulated/test_arm.py $(if $(filter test-arm,$@),--long)

# Each of TARGETS (all of them) for FUZZ_SECONDS. What they learn stays in build/fuzz/, and so does a failing input.
FUZZ_SECONDS ?= 600
FUZZER = $(FIXED_ADDRESSES) build/sanitize/slipstream_fuzzer
fuzz:
	@scripts/setup.sh build test sanitizers
	cmake --preset sanitize --log-level=WARNING
	cmake --build --preset sanitize --target slipstream_fuzzer slipstream_fuzz_tests
	$(FIXED_ADDRESSES) build/sanitize/slipstream_fuzz_tests --gtest_brief=1
	for target in $(or $(TARGETS),$$($(FUZZER))); do \
	  mkdir -p build/fuzz/$$target && $(FUZZER) --target=$$target build/fuzz/$$target -max_total_time=$(FUZZ_SECONDS) \
	    -max_len=512 -len_control=0 -entropic_scale_per_exec_time=1 -timeout=60 -print_funcs=0 -print_final_stats=1 \
	    -artifact_prefix=build/fuzz/$$target- || exit 1; \
	done

# The AVX-512 and AVX-VNNI kernels, under Bochs. TESTS=path/slipstream_tests runs that program and builds nothing.
test-avx512: $(if $(TESTS),,configure)
	@scripts/setup.sh bochs
	$(if $(TESTS),,cmake --build --preset release --target slipstream_tests)
	python3 scripts/run_avx512.py "$(or $(TESTS),build/release/slipstream_tests)"

# The library must have no warnings with Clang either.
build-clang:
	@scripts/setup.sh build clang
	CC=clang CXX=clang++ cmake -S . -B build/clang -G Ninja -DSLIPSTREAM_WERROR=ON --log-level=WARNING
	cmake --build build/clang

lint: configure
	@scripts/setup.sh lint arm
	ruff check .
	ruff format --check .
	mypy
	$(PYTHON) scripts/check_layers.py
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

# Estimates for the Arm inner loops, from the system compiler's code, or with RELEASE=1 from that of the release files.
bench-arm: PRESET := $(if $(RELEASE),arm-wheel,arm)
bench-arm:
	@scripts/setup.sh build arm bench_arm $(if $(RELEASE),release_compilers)
	cmake --preset $(PRESET) --log-level=WARNING
	cmake --build build/$(PRESET) --target kernels_neon kernels_neondot kernels_i8mm
	$(PYTHON) scripts/bench_arm.py build/$(PRESET)

wheel:
	@scripts/setup.sh build wheel
	$(PYTHON) scripts/release.py

# Checks the release files of both architectures, and runs models from them on emulated processors.
test-wheel: wheel build
	@scripts/setup.sh test arm arm_python
	$(PYTHON) -m pytest --numprocesses=$(JOBS) --quiet tests/emulated/test_release.py

clean:
	rm -rf build dist
