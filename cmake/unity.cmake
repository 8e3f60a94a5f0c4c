# Parsing headers and instantiating their templates is most of a file's build, so the files of a
# folder are compiled as one. Their local names must therefore differ.

# CMake leaves apart any file that has flags of its own, as the kernels do.
function(tenon_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
  endif()
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
  # GCC 12 takes an included .cc file for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# For folders whose code runs once for each model or command. Optimising it for size builds a
# quarter sooner, and makes it two fifths smaller.
function(tenon_optimize_for_size target)
  foreach(name IN LISTS ARGN)
    set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${name}_cxx.cxx
      APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
  endforeach()
endfunction()
