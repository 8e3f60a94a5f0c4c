# Tests are many and short, so they build faster than they would ever run slower.
add_compile_options($<$<CONFIG:Release>:-O1>)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${unit_tests})
tenon_compile_by_folder(unit_tests)
target_include_directories(unit_tests PRIVATE unit)
target_compile_definitions(unit_tests PRIVATE TENON_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(unit_tests PRIVATE tenon_serving GTest::gmock GTest::gtest_main)
add_test(NAME unit_tests COMMAND unit_tests --gtest_brief=1)

# What the Python tests use to run graphs.
file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cc)
add_executable(driver ${driver_sources})
tenon_compile_by_folder(driver)
target_link_libraries(driver PRIVATE tenon_internal nlohmann_json::nlohmann_json)

# Runs and exports the expressions of docs/operators.md.
add_executable(operator_table operators/operator_table.cc)
target_link_libraries(operator_table PRIVATE tenon_io)

# Runs and exports traced functions, branches and loops.
add_executable(function_programs functions/programs.cc)
target_link_libraries(function_programs PRIVATE tenon_io)

add_subdirectory(c_api)

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cc)
if(TENON_FUZZ)
  add_subdirectory(fuzz)
elseif(fuzz_sources)
  # Puts them in compile_commands.json, for clang-tidy.
  add_library(fuzz_objects OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_libraries(fuzz_objects PRIVATE tenon_serving)
endif()
add_subdirectory(trust)
