# The Python package. It is put together in the build folder, as python/tenon.

if(NOT DEFINED Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import nanobind, numpy; print(nanobind.cmake_dir(), numpy.get_include(), sep=';', end='')"
    OUTPUT_VARIABLE folders ERROR_QUIET)
endif()
if(NOT folders)
  set(level FATAL_ERROR)
  if(TENON_BUILD_PYTHON STREQUAL "AUTO")
    set(level STATUS)
  endif()
  message(${level} "The Python package needs Python 3.10 with its headers, nanobind and NumPy:\n"
    "  sudo apt-get install python3-dev && pip install nanobind numpy")
  return()
endif()
list(POP_FRONT folders nanobind_DIR numpy_headers)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tenon)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(tenon_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN tenon ${sources})
tenon_compile_by_folder(tenon_python)
get_target_property(nanobind_library tenon_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
target_include_directories(tenon_python SYSTEM PRIVATE ${numpy_headers})
target_link_libraries(tenon_python PRIVATE tenon_internal)
target_link_options(tenon_python PRIVATE LINKER:--version-script=${exports})
set_target_properties(tenon_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})
tenon_isolate(tenon_python ${Python_EXECUTABLE})
set_source_files_properties(src/module.cc PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")

# Links, so that a change to the Python code needs no build.
file(GLOB links ${package}/*.py ${package}/*.pyi)
file(REMOVE ${package}/py.typed ${links})
file(MAKE_DIRECTORY ${package})
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  tenon/*.py tenon/*.pyi tenon/py.typed)
foreach(script IN LISTS scripts)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${CMAKE_CURRENT_BINARY_DIR}/${script}
    SYMBOLIC)
endforeach()

# Rewrites the native module's stub, which a test holds against it.
add_custom_target(python_stub
  COMMAND ${Python_EXECUTABLE} -m nanobind.stubgen --quiet --include-private --module tenon._core
    --output-file ${CMAKE_CURRENT_SOURCE_DIR}/tenon/_core.pyi
  DEPENDS tenon_python)
