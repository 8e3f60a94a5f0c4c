# Defines tenon_hdf5, what to link for HDF5, and leaves its headers in tenon_hdf5_INCLUDE_DIRS.
#
# Debian's shared library needs curl, and through it 30 other libraries of 16 MB, which every start
# would load and every wheel would carry. From the static one, the linker takes only what is called.
find_library(TENON_HDF5_ARCHIVE libhdf5.a HINTS ${tenon_hdf5_LIBRARY_DIRS} NO_DEFAULT_PATH)
add_library(tenon_hdf5 INTERFACE IMPORTED GLOBAL)
if(NOT TENON_HDF5_ARCHIVE OR NOT CMAKE_OBJCOPY)
  target_link_libraries(tenon_hdf5 INTERFACE ${tenon_hdf5_LINK_LIBRARIES})
  return()
endif()

# That archive was compiled for programs. A shared object can hold it too, if its symbols are hidden
# and the C library's two variables that it uses are replaced by those of containers/hdf5_scan.cc.
set(archive ${PROJECT_BINARY_DIR}/libtenon_hdf5.a)
if(${TENON_HDF5_ARCHIVE} IS_NEWER_THAN ${archive})
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${CMAKE_OBJCOPY}
    --redefine-sym stderr=tenon_hdf5_stderr --redefine-sym stdout=tenon_hdf5_stdout
    ${TENON_HDF5_ARCHIVE} ${archive})
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${TENON_HDF5_ARCHIVE})
target_link_libraries(tenon_hdf5 INTERFACE
  ${archive} ${TENON_LIBAEC_DEV} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tenon_hdf5 INTERFACE LINKER:--exclude-libs,libtenon_hdf5.a)
