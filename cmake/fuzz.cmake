# The fuzz targets. A test runs each for a moment; with the sanitizers, slipstream_fuzzer runs them under libFuzzer.
file(GLOB fuzz_sources CONFIGURE_DEPENDS src/fuzz/*.cc)
file(GLOB fuzz_tests CONFIGURE_DEPENDS src/fuzz/*_test.cc)
list(FILTER fuzz_sources EXCLUDE REGEX "(_test|/main)\\.cc$")

add_library(fuzz_targets OBJECT ${fuzz_sources})
set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(fuzz_targets PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# Their time goes to the engine. Only the loops that draw and compare numbers are worth optimising.
target_compile_options(fuzz_targets PRIVATE -O0)
if(SLIPSTREAM_SANITIZE)
  set_source_files_properties(src/fuzz/maker.cc src/fuzz/compare.cc PROPERTIES COMPILE_OPTIONS -O1)
endif()

function(slipstream_fuzz_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE
    fuzz_targets slipstream_nnapi slipstream_engine ${tested_kernels} Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE LINKER:--wrap=mmap)
  target_compile_options(${name} PRIVATE -O0)
endfunction()

slipstream_fuzz_program(slipstream_fuzz_tests ${fuzz_tests})
target_link_libraries(slipstream_fuzz_tests PRIVATE GTest::gtest_main)
add_test(NAME slipstream_fuzz_tests COMMAND slipstream_fuzz_tests)

if(SLIPSTREAM_SANITIZE)
  slipstream_fuzz_program(slipstream_fuzzer src/fuzz/main.cc)
  target_link_options(slipstream_fuzzer PRIVATE -fsanitize=fuzzer)
  target_compile_options(slipstream_nnapi PRIVATE -fsanitize=fuzzer-no-link)
endif()
