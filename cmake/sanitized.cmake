# Keeps the sanitizer presets quick to build and to run. Their flags are in CMakePresets.json.

# Parsing the standard library is most of the time that these builds take.
set(standard_headers algorithm atomic chrono cmath complex functional map memory mutex optional set
                     span string unordered_map unordered_set variant vector)
list(TRANSFORM standard_headers REPLACE ".+" "<\\0>")
foreach(target IN ITEMS tenon tenon_command tenon_serving tensorflow unit_tests)
  target_precompile_headers(${target} PRIVATE ${standard_headers} <fmt/core.h>)
  target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  if(CCACHE_PROGRAM)
    set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
      env CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${CCACHE_PROGRAM})
  endif()
endforeach()
target_precompile_headers(unit_tests PRIVATE <gmock/gmock.h>)

# Kernels are always optimised, and their branches would tell a fuzzer little at a great cost.
file(GLOB_RECURSE kernels ${PROJECT_SOURCE_DIR}/src/kernels/*.cc)
list(FILTER kernels EXCLUDE REGEX "/decompositions.cc$")
set_source_files_properties(${kernels} TARGET_DIRECTORY tenon PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O1;-fno-sanitize=fuzzer-no-link")
