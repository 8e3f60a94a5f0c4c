# What a wheel holds besides Python code. The command lives inside the package, from where it can
# find the libraries that the wheel carries, and a script on the PATH starts it.
include(${CMAKE_CURRENT_LIST_DIR}/notices.cmake)

install(TARGETS tenon_python DESTINATION tenon)
tenon_install_private_libraries(tenon_python DESTINATION tenon)
install(TARGETS tenon_command DESTINATION tenon/bin)
install(PROGRAMS cli/launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME tenon)
if(TENON_BUILD_SERVER)
  install(TARGETS tenon_server DESTINATION tenon/bin)
  install(PROGRAMS cli/launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME tensorflow_model_server)
endif()

set(notices ${SKBUILD_METADATA_DIR}/licenses/third-party)
tenon_install_notices(${notices})
file(GLOB notice ${NB_DIR}-*.dist-info/licenses/LICENSE)
install(FILES ${notice} DESTINATION ${notices} RENAME nanobind.txt)
