# Keeps a shared object that lives in someone else's process from binding to the host's copy of a
# library. tools/isolate_libraries.py says how, and needs no list of the libraries.

# The private copies are written beside the target, which must have its folder to itself.
function(tenon_isolate target python)
  set(script ${PROJECT_SOURCE_DIR}/tools/isolate_libraries.py)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  target_link_options(${target} PRIVATE LINKER:--hash-style=gnu LINKER:--build-id)
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND ${python} ${script} $<TARGET_FILE:${target}> ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
endfunction()

# Installs the target's private copies. The other arguments are those of `install(DIRECTORY)`.
function(tenon_install_private_libraries target)
  install(DIRECTORY $<TARGET_FILE_DIR:${target}>/ ${ARGN} USE_SOURCE_PERMISSIONS
    FILES_MATCHING PATTERN "*-tenon.so*" PATTERN pkgconfig EXCLUDE PATTERN __pycache__ EXCLUDE)
endfunction()
