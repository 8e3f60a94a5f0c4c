# What `cmake --install` and the Debian package hold. The tree still works after it is moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/notices.cmake)

# The installed library is shared, so that its users need none of Tenon's build dependencies.
add_library(tenon_shared SHARED $<TARGET_OBJECTS:tenon>)
target_link_libraries(tenon_shared PRIVATE $<TARGET_PROPERTY:tenon,LINK_LIBRARIES>)
target_compile_features(tenon_shared INTERFACE cxx_std_20)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(tenon_shared PROPERTIES
  OUTPUT_NAME tenon EXPORT_NAME tenon LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_options(tenon_shared PRIVATE
  LINKER:--version-script=${exports} ${tenon_shared_link_options})

install(TARGETS tenon_shared EXPORT tenon INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tenon TYPE INCLUDE)
if(TENON_BUILD_COMMAND)
  install(TARGETS tenon_command)
endif()
if(TENON_BUILD_SERVER)
  install(TARGETS tenon_server DESTINATION lib/tenon/compat/bin)
endif()
tenon_install_notices(${CMAKE_INSTALL_DATAROOTDIR}/doc/tenon/notices)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenon)
install(EXPORT tenon NAMESPACE tenon:: FILE tenonConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(install/tenonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/install/tenonConfigVersion.cmake DESTINATION ${package_folder})

cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_LIBDIR
           BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE libdir)
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_INCLUDEDIR
           BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE includedir)
cmake_path(RELATIVE_PATH includedir BASE_DIRECTORY ${libdir}/pkgconfig)
configure_file(${CMAKE_CURRENT_LIST_DIR}/tenon.pc.in install/tenon.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/install/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "Tenon's maintainers")
  set(CPACK_PACKAGE_DESCRIPTION [[
A C++ library with its headers, and the tenon command. Replacements for
libtensorflow and tensorflow_model_server are in /usr/lib/tenon/compat, where
no linker or shell looks unasked.]])
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS graphviz)
  include(CPack)
endif()
