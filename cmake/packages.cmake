# Reads packages.txt. This file works before a compiler is chosen.

# Sets `result` to the rows of the parts that follow, with single spaces between their cells.
function(tenon_package_rows result)
  list(JOIN ARGN "|" parts)
  file(STRINGS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/packages.txt rows REGEX "^(${parts}) ")
  list(TRANSFORM rows REPLACE " +" " ")
  set(${result} ${rows} PARENT_SCOPE)
endfunction()

# Sets `result` to the Debian packages of the parts that follow.
function(tenon_packages result)
  tenon_package_rows(rows ${ARGN})
  list(TRANSFORM rows REPLACE "^[a-z]+ ([^ ]+).*$" "\\1")
  set(${result} ${rows} PARENT_SCOPE)
endfunction()

# Stops, and says how to install the Debian packages that follow.
function(tenon_ask_for what)
  list(JOIN ARGN " " packages)
  # CMake does not wrap an indented line.
  message(FATAL_ERROR "Tenon cannot find ${what}. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${packages}\n"
                      "Elsewhere, install the equivalents of these packages.")
endfunction()

# Without a compiler nothing else can be looked for, so this asks for all that the parts need.
function(tenon_need_compiler)
  if(CMAKE_CXX_COMPILER OR DEFINED ENV{CXX} OR CMAKE_TOOLCHAIN_FILE OR DEFINED ENV{CMAKE_TOOLCHAIN_FILE})
    return()
  endif()
  find_program(tenon_compiler NAMES c++ g++ clang++ NO_CACHE)
  if(NOT tenon_compiler)
    tenon_packages(packages ${ARGN})
    tenon_ask_for("a C++ compiler" ${packages})
  endif()
endfunction()
