# The kernel tests for another architecture, which tests/emulated/test_arm.py runs under QEMU. GoogleTest is built from
# the sources that its Debian package brings.
set(SLIPSTREAM_GTEST_SOURCE /usr/src/googletest/googletest CACHE PATH "GoogleTest's sources")

file(GLOB support_sources CONFIGURE_DEPENDS src/testing/*.cc)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS src/backends/cpu/*_test.cc src/base/thread_pool_test.cc)

add_library(cross_gtest OBJECT ${SLIPSTREAM_GTEST_SOURCE}/src/gtest-all.cc ${SLIPSTREAM_GTEST_SOURCE}/src/gtest_main.cc)
target_include_directories(cross_gtest SYSTEM PUBLIC ${SLIPSTREAM_GTEST_SOURCE}/include
  PRIVATE ${SLIPSTREAM_GTEST_SOURCE})

add_executable(slipstream_tests ${test_sources} ${support_sources})
target_precompile_headers(slipstream_tests PRIVATE <gtest/gtest.h> src/testing/test_graph.h)
target_link_libraries(slipstream_tests PRIVATE
  slipstream_engine ${slipstream_kernels} cross_gtest Threads::Threads ${CMAKE_DL_LIBS})
