file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(tenon_command ${sources})
tenon_compile_by_folder(tenon_command)
tenon_optimize_for_size(tenon_command cli inspect)
set_target_properties(tenon_command PROPERTIES
  OUTPUT_NAME tenon RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(tenon_command PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon_command PRIVATE
  tenon_io CLI11::CLI11 nlohmann_json::nlohmann_json)

# The command spends its time in the library, so its own code is built to be small.
target_compile_options(tenon_command PRIVATE $<$<CONFIG:Release>:-Os>)
set_source_files_properties(arguments.cc PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
