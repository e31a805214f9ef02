#include "abi/opencl.h"

#include <gtest/gtest.h>

#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#endif

namespace slipstream::cl {
namespace {

TEST(OpenClDeclarations, AreThoseOfKhronos) {
#ifdef CL_VERSION_1_2
#define SAME_VALUE(name, theirs, value) EXPECT_EQ(int64_t{name}, int64_t{theirs}) << #theirs;
#define SAME_TYPE(name, ...) static_assert(std::is_same_v<decltype(Functions::name), decltype(&::name)>);
  SLIPSTREAM_OPENCL_CONSTANTS(SAME_VALUE)
  SLIPSTREAM_OPENCL_FUNCTIONS(SAME_TYPE)
#else
  GTEST_SKIP() << "the OpenCL headers are not installed";
#endif
}

}  // namespace
}  // namespace slipstream::cl
