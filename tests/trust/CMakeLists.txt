# Saves and runs that meet a fault at each point in turn. test_faults.py runs it.
add_executable(fault_tests fault_test.cc injection.cc)
target_link_libraries(fault_tests PRIVATE tenon_internal GTest::gmock GTest::gtest_main)
set_target_properties(fault_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS injection.cc)
file(STRINGS injection.cc wrapped REGEX "^WRAP\\(")
list(TRANSFORM wrapped REPLACE "^WRAP\\(([a-z0-9]+).*" "LINKER:--wrap=\\1")
target_link_options(fault_tests PRIVATE ${wrapped} LINKER:--wrap=fsync)
