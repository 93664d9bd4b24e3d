cmake_minimum_required(VERSION 3.25)
project(onpar VERSION 0.2.0 LANGUAGES CXX)

option(ONPAR_TESTS "Build the tests" ON)
set(ONPAR_UNITY 48 CACHE STRING "How many sources are compiled as one. 1 is slowest from cold, and quickest after an edit")
set(ONPAR_GLUE_FLAGS "" CACHE STRING "Compiler flags for the folders whose speed does not matter")
option(ONPAR_FUZZ "Link the fuzz targets with libFuzzer (needs Clang)" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/folders.cmake)

# Loaded into other programs, and so linked with no folder.
foreach(plugin cupti_recorder numa_binder nccl_tuner)
  add_subdirectory(src/plugins/${plugin})
endforeach()

# In order: a folder may use only those before it.
onpar_layer(core base system hardware result)
onpar_layer(runtime gpu workers guard)
onpar_layer(evidence trace joblog profile fabric node failure recording published)
onpar_layer(. kernels)
onpar_layer(output certificate report views delivery)
onpar_layer(commands audit verify record bench diagnose prove port load plan tune diff references accept)
onpar_layer(. cli)

include(cmake/install.cmake)
if(ONPAR_STATIC_LIBRARIES)
  include(cmake/package.cmake)
endif()

if(ONPAR_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
