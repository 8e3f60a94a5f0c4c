cmake_minimum_required(VERSION 3.22)
project(classify CXX)

include(FetchContent)
FetchContent_Declare(tenon GIT_REPOSITORY ${TENON_URL} GIT_TAG ${TENON_COMMIT})
FetchContent_MakeAvailable(tenon)
add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE tenon::tenon)
