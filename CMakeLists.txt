cmake_minimum_required(VERSION 3.22)
project(tenon VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Runs TensorFlow's graphs without TensorFlow")

option(TENON_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(TENON_WARNINGS_ARE_ERRORS "Fail the build on any warning" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
add_subdirectory(cli)
add_subdirectory(c_api)
if(TENON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
