# libneuralnetworks.so: the engine behind Android's Neural Networks API. The linker drops the LiteRT front end from it.
# It has a folder of its own, so that it stands in for a system's library only where that is asked for.
file(GLOB nnapi_sources CONFIGURE_DEPENDS src/nnapi/*.cc)
add_library(slipstream_nnapi OBJECT ${nnapi_sources})
slipstream_library(neuralnetworks nnapi_exports.map slipstream_nnapi ${slipstream_kernels})
set_target_properties(neuralnetworks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/nnapi)
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  set_target_properties(slipstream_nnapi PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # Nothing here is hot, and -O2 would take twice as long to compile.
  target_compile_options(slipstream_nnapi PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()

include(GNUInstallDirs)
install(TARGETS neuralnetworks LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/slipstream)
install(TARGETS neuralnetworks LIBRARY DESTINATION nnapi COMPONENT python EXCLUDE_FROM_ALL)
