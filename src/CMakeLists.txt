file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/src/io/[^/]*$")

# Each ops/**/NAME_ops.cc is a family, which ops/registry.cc registers by calling it.
set(families "")
foreach(source IN LISTS sources)
  if(source MATCHES "/src/ops/.*/([a-z0-9_]+)_ops\\.cc$")
    string(APPEND families "TENON_FAMILY(${CMAKE_MATCH_1})\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT generated/families.inc CONTENT "${families}")

# Clang 18 and later name one template of fmt 9 unlike the GCC that built the system's library.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND fmt_VERSION MATCHES "^9")
  file(CONFIGURE OUTPUT generated/fmt_instance.cc CONTENT "#include <fmt/format.h>
template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);\n")
  list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/generated/fmt_instance.cc)
endif()

find_library(tenon_webp webp REQUIRED)  # It comes in the package of webpdemux.

add_library(tenon STATIC ${sources})
add_library(tenon::tenon ALIAS tenon)
tenon_compile_by_folder(tenon)
tenon_optimize_for_size(tenon api batching catalog composites drawing keras layers stablehlo)
target_compile_features(tenon PUBLIC cxx_std_20)
target_include_directories(tenon
  PUBLIC ${PROJECT_SOURCE_DIR}/include
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(tenon SYSTEM PRIVATE ${TENON_LIBPROTOZERO_DEV})
target_link_libraries(tenon PRIVATE
  Threads::Threads fmt::fmt hwy::hwy Eigen3::Eigen GIF::GIF JPEG::JPEG PNG::PNG ZLIB::ZLIB
  PkgConfig::tenon_re2 ${TENON_LIBFARMHASH_DEV} nlohmann_json::nlohmann_json tenon_hdf5
  ${TENON_LIBSENTENCEPIECE_DEV} ${TENON_LIBUTF8PROC_DEV} ${TENON_LIBWEBP_DEV} ${tenon_webp})
set_source_files_properties(containers/hdf5_scan.cc PROPERTIES
  INCLUDE_DIRECTORIES "${tenon_hdf5_INCLUDE_DIRS}")

# Kernels are built for AVX-512, AVX2, SSE4 and NEON, and in Highway's portable form. Each release
# of Highway adds targets, so these are named rather than the others.
set(simd_targets
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_BASELINE_NEON|HWY_EMU128|HWY_SCALAR))")
target_compile_definitions(tenon PRIVATE ${simd_targets})
file(GLOB_RECURSE sources kernels/*.cc)
set_source_files_properties(${sources} PROPERTIES
  COMPILE_OPTIONS $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O3>)
# Checking each complex product for infinities would take longer than the product.
file(GLOB sources kernels/factorization/*.cc kernels/fourier/*.cc)
set_property(SOURCE ${sources} APPEND PROPERTY
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>)

# For the front ends and tests in this repository, which may include the library's own headers.
add_library(tenon_internal INTERFACE)
target_include_directories(tenon_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon_internal INTERFACE tenon fmt::fmt hwy::hwy)
target_compile_definitions(tenon_internal INTERFACE ${simd_targets})

# The readers of users' data are a library of their own, so that what they depend on stays out of
# libtenon, libtensorflow and the Python module.
if(TENON_BUILD_COMMAND)
  file(GLOB sources CONFIGURE_DEPENDS io/*.cc)
  add_library(tenon_io STATIC ${sources})
  tenon_compile_by_folder(tenon_io)
  target_link_libraries(tenon_io
    PUBLIC tenon_internal
    PRIVATE PkgConfig::tenon_libzip simdjson::simdjson ZLIB::ZLIB)
endif()
