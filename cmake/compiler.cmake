# Designated initialisers leave fields at their defaults on purpose, hence the one exception.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor -Wold-style-cast
                    -Wimplicit-fallthrough -Wno-missing-field-initializers)
# GCC 12 reports these inside std::string and std::optional for correct code (GCC bugs 105329 and 80635).
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
# GCC 13 and 14 report this of any function that takes a temporary and returns a reference (GCC bug 109642).
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  add_compile_options(-Wno-dangling-reference)
endif()
# Clang 19 reports libstdc++ 12's own use of get_temporary_buffer in std::stable_sort.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let every clone share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()
