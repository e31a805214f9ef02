# Release builds compile each folder of the engine as one unit, which is about three times quicker: a file spends most
# of its time on the same headers and templates as its neighbours. So private names must differ within a folder.
if(CMAKE_BUILD_TYPE STREQUAL "Release" OR CMAKE_CROSSCOMPILING)
  set_target_properties(slipstream_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source ${sources})
    file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR}/src ${source})
    cmake_path(GET relative PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  # These run once for each model, and reading their pages in takes longer than running them.
  foreach(group graph_passes graph_shapes litert_translate)
    set_source_files_properties(${PROJECT_BINARY_DIR}/CMakeFiles/slipstream_engine.dir/Unity/unity_${group}_cxx.cxx
      PROPERTIES COMPILE_OPTIONS -Os)
  endforeach()
  # GCC takes an included source for a header, whose classes must not hold private types.
  target_compile_options(slipstream_engine PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
