# Compiles src/kernels/isa once per instruction set, each into a namespace of its own.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(default_isas portable avx2 avxvnni avx512)
else()
  set(default_isas portable)
endif()
set(SLIPSTREAM_ISAS "${default_isas}" CACHE STRING "The instruction sets to build kernels for")

set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avxvnni ${flags_avx2} -mavxvnni)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set(flags_emulated512 -O1 -Wno-psabi)

file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/isa/*.cc)
# A set that adds only dot products to another one borrows all but the matrix kernels from it.
file(GLOB sources_avxvnni CONFIGURE_DEPENDS src/kernels/isa/gemm*.cc src/kernels/isa/table.cc)

# Sets `result` to the object libraries that hold the kernels of these sets and their dispatch.
function(slipstream_kernel_targets result)
  add_library(${result}_dispatch OBJECT src/kernels/dispatch.cc)
  set(targets ${result}_dispatch)
  foreach(isa ${ARGN})
    string(TOUPPER ${isa} upper)
    if(NOT TARGET kernels_${isa})
      if(NOT DEFINED sources_${isa})
        set(sources_${isa} ${kernel_sources})
      endif()
      add_library(kernels_${isa} OBJECT ${sources_${isa}})
      target_compile_options(kernels_${isa} PRIVATE -O2 -fno-exceptions ${flags_${isa}})
      target_compile_definitions(kernels_${isa} PRIVATE SLIPSTREAM_ISA=${isa} SLIPSTREAM_ISA_${upper})
    endif()
    target_compile_definitions(${result}_dispatch PRIVATE SLIPSTREAM_HAS_${upper})
    list(APPEND targets kernels_${isa})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

slipstream_kernel_targets(slipstream_kernels ${SLIPSTREAM_ISAS})
