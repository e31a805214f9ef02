find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
enable_testing()

# The tests also run the logic of the AVX-512 kernels, on an emulated vector type.
option(SLIPSTREAM_EMULATE_512 "Add the emulated512 instruction set to the tests" ON)
set(tested_kernels ${slipstream_kernels})
if(SLIPSTREAM_EMULATE_512)
  slipstream_kernel_targets(tested_kernels ${SLIPSTREAM_ISAS} emulated512)
  slipstream_library(slipstream_emulated exports.map ${tested_kernels})
endif()

file(GLOB support_sources CONFIGURE_DEPENDS src/testing/*.cc)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS src/*_test.cc)
list(FILTER test_sources EXCLUDE REGEX "/src/fuzz/")
file(GLOB_RECURSE benchmark_sources CONFIGURE_DEPENDS src/*_benchmark.cc)
# Test bodies spend their time in the library, and optimising them takes longer than running them.
set_source_files_properties(${test_sources} PROPERTIES COMPILE_OPTIONS -O0)

add_executable(slipstream_tests ${test_sources} ${support_sources})
target_link_libraries(slipstream_tests PRIVATE slipstream_engine ${tested_kernels} GTest::gtest_main ${CMAKE_DL_LIBS})
add_test(NAME slipstream_tests COMMAND slipstream_tests)
if(SLIPSTREAM_SANITIZE)
  # Clang spends two thirds of a test file's time on these headers.
  target_compile_options(slipstream_tests PRIVATE -O0)
  target_precompile_headers(slipstream_tests PRIVATE <gtest/gtest.h> src/testing/test_graph.h)
endif()

# The pool and the executor under the thread sanitizer. Only their folders are compiled again: the rest of the engine
# comes from an archive, of which the linker takes what is still missing.
add_library(engine_archive STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:slipstream_engine>)
set(threaded_sources ${sources})
list(FILTER threaded_sources INCLUDE REGEX "/src/(base|runtime)/[^/]+$")
add_executable(slipstream_race_tests EXCLUDE_FROM_ALL ${threaded_sources} src/base/thread_pool_test.cc
  src/runtime/executable_test.cc)
set_target_properties(slipstream_race_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_options(slipstream_race_tests PRIVATE
  -fsanitize=thread -O0 -g1 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_options(slipstream_race_tests PRIVATE -fsanitize=thread)
target_link_libraries(slipstream_race_tests PRIVATE engine_archive GTest::gtest_main)

add_executable(slipstream_benchmarks ${benchmark_sources} ${support_sources})
target_link_libraries(slipstream_benchmarks PRIVATE
  slipstream_engine ${slipstream_kernels} benchmark::benchmark_main GTest::gtest ${CMAKE_DL_LIBS})
