# What C and C++ users install: the library, its headers, a CMake package and a pkg-config file.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(armnn_headers slipstream/armnn)
target_include_directories(slipstream INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/${armnn_headers}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/${armnn_headers}>)
add_library(Slipstream::slipstream ALIAS slipstream)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Slipstream)
install(TARGETS slipstream EXPORT Slipstream LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/slipstream DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT Slipstream NAMESPACE Slipstream:: FILE SlipstreamConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(SlipstreamConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/SlipstreamConfigVersion.cmake DESTINATION ${package_folder})

# Paths are relative to the file, so that it holds under any prefix.
file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/slipstream.pc.in slipstream.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/slipstream.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
