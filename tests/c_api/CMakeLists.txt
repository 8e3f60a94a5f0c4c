# One C program, which runs on Tenon or, through LD_LIBRARY_PATH, on TensorFlow's own library.
enable_language(C)

# Each NAME_test.c is an area, which defines `void test_NAME(void)`.
file(GLOB sources CONFIGURE_DEPENDS *.c)
set(areas "")
foreach(source IN LISTS sources)
  if(source MATCHES "/([a-z0-9_]+)_test\\.c$")
    string(APPEND areas "AREA(${CMAKE_MATCH_1})\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT areas.inc CONTENT "${areas}")

get_directory_property(options COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wnon-virtual-dtor -fvisibility-inlines-hidden)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")

add_executable(c_api_test ${sources})
set_target_properties(c_api_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(c_api_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(c_api_test PRIVATE TENON_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(c_api_test PRIVATE tensorflow Threads::Threads m ${CMAKE_DL_LIBS})
# LD_LIBRARY_PATH comes first, and a function that TensorFlow lacks is missed only if it is called.
target_link_options(c_api_test PRIVATE LINKER:--enable-new-dtags LINKER:-z,lazy)
add_test(NAME c_api_test COMMAND c_api_test)

# It replaces malloc, so it is a program of its own, and no sanitizer can run it.
add_executable(c_api_starved starved/main.c)
set_target_properties(c_api_starved PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_definitions(c_api_starved PRIVATE TENON_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(c_api_starved PRIVATE tensorflow)
