# The server is a program of its own, so that gRPC and the HTTP library reach nothing else.

# All that needs no network, which the fuzzers and the C++ tests link too.
file(GLOB sources CONFIGURE_DEPENDS versions/*.cc scheduling/*.cc protocol/*.cc)
add_library(tenon_serving STATIC ${sources})
tenon_compile_by_folder(tenon_serving)
target_include_directories(tenon_serving PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(tenon_serving SYSTEM PRIVATE ${TENON_LIBPROTOZERO_DEV})
target_link_libraries(tenon_serving PUBLIC tenon_io Threads::Threads)

if(NOT TENON_BUILD_SERVER)
  return()
endif()

foreach(ending IN ITEMS html js css)
  file(READ page/page.${ending} ${ending})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${ending})
endforeach()
configure_file(page/page_files.cc.in page_files.cc @ONLY)

# gRPC's own descriptions for CMake and pkg-config need protoc, or take seconds to read.
find_library(tenon_grpc grpc REQUIRED)
find_library(tenon_gpr gpr REQUIRED)
find_library(tenon_absl_synchronization absl_synchronization REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS network/*.cc page/*.cc ${CMAKE_CURRENT_SOURCE_DIR}/*.cc)
add_executable(tenon_server ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page_files.cc)
tenon_compile_by_folder(tenon_server)
set_source_files_properties(network/grpc_server.cc ${CMAKE_CURRENT_BINARY_DIR}/page_files.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(tenon_server PROPERTIES
  OUTPUT_NAME tensorflow_model_server RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/compat)
target_compile_definitions(tenon_server PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon_server PRIVATE
  tenon_serving ${TENON_LIBMICROHTTPD_DEV}
  ${TENON_LIBGRPC___DEV} ${tenon_grpc} ${tenon_gpr} ${tenon_absl_synchronization})
