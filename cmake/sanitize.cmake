# The address and undefined-behaviour sanitizers, for the C++ tests and the fuzzers, which share one build.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "SLIPSTREAM_SANITIZE needs Clang")
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O1")
set(SLIPSTREAM_KERNEL_OPTIMIZATION -O1)
set(SLIPSTREAM_HOT_OPTIMIZATION -O1)
add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -gline-tables-only)
add_link_options(-fsanitize=address,undefined)
add_compile_definitions(SLIPSTREAM_SANITIZE)
# With a branch of their own at each access, the unrolled kernels take over ten times as long to compile. The address
# sanitizer sees most of what these checks would.
add_compile_options(-fsanitize-address-outline-instrumentation -fno-sanitize-address-use-after-scope
  -fno-sanitize=pointer-overflow,null,alignment,object-size,vptr,function)
