# Release builds compile each folder of the engine as one unit, which is about three times quicker: a file spends most
# of its time on the same headers and templates as its neighbours. So private names must differ within a folder.
if(CMAKE_BUILD_TYPE STREQUAL "Release" OR CMAKE_CROSSCOMPILING)
  set_target_properties(slipstream_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # In folders that also serve every call, what only loading needs is a unit of its own.
  set(loading_litert backends bodies delegate entry_points halves handles import opaque_api partition_graph settings translate)
  set(loading_runtime assignment compile diagnostics excerpt folding json option_list options report)
  foreach(source ${sources})
    file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR}/src ${source})
    cmake_path(GET relative PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${folder}" group)
    cmake_path(GET relative STEM name)
    if(name IN_LIST loading_${group})
      string(APPEND group _loading)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  # These run once for each model, and reading their pages in takes longer than running them; or they only plan and
  # launch what a device computes.
  foreach(group graph_passes graph_shapes litert_translate litert_loading runtime_loading backends_opencl backends_nnapi)
    set_source_files_properties(${PROJECT_BINARY_DIR}/CMakeFiles/slipstream_engine.dir/Unity/unity_${group}_cxx.cxx
      PROPERTIES COMPILE_OPTIONS -Os)
  endforeach()
  # GCC takes an included source for a header, whose classes must not hold private types.
  target_compile_options(slipstream_engine PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
