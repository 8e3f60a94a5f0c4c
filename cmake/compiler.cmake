# Flags for all of Tenon's own code. None of them reaches a project that includes Tenon.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
  endif()
endif()

# Kernels ask for -O3 themselves. Elsewhere it only adds size and build time.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# A project that chooses no build type still gets a fast Tenon.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ")
endif()

add_compile_options(
  -Wall -Wextra -Wshadow -Wnon-virtual-dtor
  $<$<BOOL:${TENON_WARNINGS_ARE_ERRORS}>:-Werror>
  # Integer ops wrap on overflow, as TensorFlow's do.
  -fwrapv
  # A multiply and an add are fused only where the code says so, on every platform.
  -ffp-contract=off
  -fno-math-errno
  -fvisibility-inlines-hidden
  -fno-semantic-interposition
  -ffunction-sections)

# GCC 12 reports overlaps that cannot happen in std::string's concatenation.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)
endif()

# On Arm, GCC notes that it passes pairs of floats otherwise than GCC 9 did.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_compile_options(-Wno-psabi)
endif()

# Clang reports a deprecation inside GCC 12's own std::stable_sort.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options(-Wno-deprecated-declarations)
endif()

add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:-z,relro LINKER:-z,now)

# For a shared object that holds the library. The pool's threads outlive dlclose, so their code must.
set(tenon_shared_link_options LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
