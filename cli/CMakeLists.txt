file(GLOB sources CONFIGURE_DEPENDS *.cc)
if(sources)
add_executable(tenon_command ${sources})
set_target_properties(tenon_command PROPERTIES
  OUTPUT_NAME tenon RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(tenon_command PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon_command PRIVATE tenon_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
endif()
