# libtensorflow's replacement. It is built, and installed, in a folder of its own, so that it takes
# TensorFlow's place only where somebody asks for that.
set(tensorflow_version 2.19.1)
set(compat ${PROJECT_BINARY_DIR}/compat)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tensorflow SHARED ${sources})
tenon_compile_by_folder(tensorflow)
target_include_directories(tensorflow PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tensorflow PRIVATE tenon_internal)
set_source_files_properties(library.cc PROPERTIES
  COMPILE_DEFINITIONS TENSORFLOW_VERSION="${tensorflow_version}")

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tensorflow PROPERTIES LINK_DEPENDS ${exports})
target_link_options(tensorflow PRIVATE
  LINKER:--version-script=${exports} ${tenon_shared_link_options})
tenon_isolate(tensorflow ${TENON_PYTHON3})
# A link to the built library, or a copy of it, still finds its private libraries.
set_property(TARGET tensorflow APPEND PROPERTY INSTALL_RPATH ${compat})

# Some clients link this too, but take no symbol from it.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(tensorflow_framework SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)

set_target_properties(tensorflow tensorflow_framework PROPERTIES
  SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${compat})

# The build folder serves as it is, with the headers where they stand.
set(libdir "\${pcfiledir}/..")
set(includedir ${CMAKE_CURRENT_SOURCE_DIR}/include)
configure_file(tensorflow.pc.in ${compat}/pkgconfig/tensorflow.pc @ONLY)
set(includedir "\${pcfiledir}/../../include")
configure_file(tensorflow.pc.in tensorflow.pc @ONLY)

set(home lib/tenon/compat)
install(TARGETS tensorflow tensorflow_framework LIBRARY DESTINATION ${home}/lib COMPONENT compat)
install(CODE "file(RPATH_CHANGE OLD_RPATH \"\$ORIGIN:${compat}\" NEW_RPATH \$ORIGIN
  FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${home}/lib/libtensorflow.so.2\")" COMPONENT compat)
tenon_install_private_libraries(tensorflow DESTINATION ${home}/lib COMPONENT compat)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensorflow.pc
  DESTINATION ${home}/lib/pkgconfig COMPONENT compat)
install(DIRECTORY include DESTINATION ${home} COMPONENT compat)
