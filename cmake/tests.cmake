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
file(GLOB_RECURSE benchmark_sources CONFIGURE_DEPENDS src/*_benchmark.cc)
# Test bodies spend their time in the library, and optimising them takes longer than running them.
set_source_files_properties(${test_sources} PROPERTIES COMPILE_OPTIONS -O0)

add_executable(slipstream_tests ${test_sources} ${support_sources})
target_link_libraries(slipstream_tests PRIVATE slipstream_engine ${tested_kernels} GTest::gtest_main ${CMAKE_DL_LIBS})
add_test(NAME slipstream_tests COMMAND slipstream_tests)

add_executable(slipstream_benchmarks ${benchmark_sources} ${support_sources})
target_link_libraries(slipstream_benchmarks PRIVATE
  slipstream_engine ${slipstream_kernels} benchmark::benchmark_main GTest::gtest ${CMAKE_DL_LIBS})
