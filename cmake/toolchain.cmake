# Compiler settings that all targets share.
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "Slipstream needs a 64-bit system (x86-64 or AArch64). On a Raspberry Pi, use the 64-bit OS.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Only the kernels gain from more optimisation; cmake/kernels.cmake gives it to them.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(SLIPSTREAM_KERNEL_OPTIMIZATION -O2)
set(SLIPSTREAM_HOT_OPTIMIZATION -O3)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
find_package(Threads REQUIRED)

include_directories(src include)
# Results must not depend on which multiplies the compiler chooses to fuse.
add_compile_options(-ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections -Wall -Wextra)
if(SLIPSTREAM_WERROR)
  add_compile_options(-Werror)
endif()
