cmake_minimum_required(VERSION 3.22)
project(slipstream VERSION 0.1.0 LANGUAGES C CXX)

option(SLIPSTREAM_TESTS "Build the tests, the benchmarks and the emulated instruction set" OFF)
option(SLIPSTREAM_WERROR "Treat warnings as errors" OFF)
option(SLIPSTREAM_SANITIZE "Build the tests with the address and undefined-behaviour sanitizers" OFF)

include(cmake/toolchain.cmake)
if(SLIPSTREAM_SANITIZE)
  include(cmake/sanitize.cmake)
endif()
include(cmake/kernels.cmake)

# Everything but the kernels. Tests and benchmarks sit beside the code that they exercise.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
list(FILTER sources EXCLUDE REGEX "_(test|benchmark)\\.cc$|/src/(testing|fuzz|nnapi)/|/src/kernels/(isa/|dispatch)")
add_library(slipstream_engine OBJECT ${sources})
include(cmake/unity.cmake)
include(cmake/opencl.cmake)
# These walk all of a model's weights at start-up, or its integers, in loops that the compiler should vectorise.
set_source_files_properties(src/backends/cpu/matrix_packing.cc src/backends/cpu/conv/winograd_layer.cc
  src/backends/cpu/conv/gemm_layer.cc src/backends/cpu/integer_arithmetic.cc src/backends/cpu/cast.cc
  src/backends/cpu/outliers.cc src/backends/opencl/weights.cc src/backends/opencl/numbers.cc
  PROPERTIES COMPILE_OPTIONS ${SLIPSTREAM_HOT_OPTIMIZATION})
# CpuRef's inner loops, which run whole models in tests.
set_source_files_properties(src/backends/reference/array.cc src/backends/reference/products.cc
  PROPERTIES COMPILE_OPTIONS ${SLIPSTREAM_HOT_OPTIMIZATION})
if(SLIPSTREAM_SANITIZE)
  # What guides the fuzzers. It would only slow down CpuRef's inner loops.
  target_compile_options(slipstream_engine PRIVATE -fsanitize=fuzzer-no-link)
  set_property(SOURCE src/backends/reference/array.cc src/backends/reference/products.cc
    APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()

include(CheckLinkerFlag)
set(cold_last LINKER:-T,${PROJECT_SOURCE_DIR}/cmake/cold_last.ld)
check_linker_flag(CXX ${cold_last} SLIPSTREAM_LINKS_COLD_LAST)

# One file that loads anywhere: it imports no host symbol, brings its C++ runtime and exports only C entry points.
# The runtime leaks at each unloading, hence nodelete.
function(slipstream_library name export_list)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/${export_list})
  # What every model needs lies together, so that the pages of the rarer back ends need not be read in with it.
  set(objects $<TARGET_OBJECTS:slipstream_engine>)
  set(others ${ARGN})
  set(dispatch ${ARGN})
  list(FILTER others EXCLUDE REGEX "_dispatch$")
  list(FILTER dispatch INCLUDE REGEX "_dispatch$")
  add_library(${name} SHARED
    "$<FILTER:${objects},EXCLUDE,backends[_/](nnapi|opencl|reference)>" $<TARGET_OBJECTS:${dispatch}>
    "$<FILTER:${objects},INCLUDE,backends[_/]reference>" "$<FILTER:${objects},INCLUDE,backends[_/](nnapi|opencl)>")
  target_link_libraries(${name} PRIVATE ${others} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:-z,nodelete LINKER:-z,defs LINKER:--gc-sections LINKER:--version-script=${exports})
  if(SLIPSTREAM_LINKS_COLD_LAST)
    target_link_options(${name} PRIVATE ${cold_last})
  endif()
  set_target_properties(${name} PROPERTIES LINK_DEPENDS "${exports};${PROJECT_SOURCE_DIR}/cmake/cold_last.ld")
endfunction()

slipstream_library(slipstream exports.map ${slipstream_kernels})
include(cmake/nnapi.cmake)
add_subdirectory(preload)
include(cmake/install.cmake)

if(SLIPSTREAM_TESTS AND CMAKE_CROSSCOMPILING)
  include(cmake/cross_tests.cmake)
elseif(SLIPSTREAM_TESTS)
  include(cmake/tests.cmake)
  include(cmake/fuzz.cmake)
endif()
