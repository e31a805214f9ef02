# What `slipstream exec` preloads into programs that use LiteRT's C API. It is plain C, since every process gets it.
add_library(slipstream_preload SHARED interpose.c next_symbol.c slipstream_link.c)
target_compile_definitions(slipstream_preload PRIVATE _GNU_SOURCE)
target_link_libraries(slipstream_preload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(slipstream_preload PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(slipstream slipstream_preload)

install(TARGETS slipstream slipstream_preload LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
