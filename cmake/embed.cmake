# Puts the bytes of a file into a target.
#
#   include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
#   onpar_embed(<target> <name> <file>)
#
# The target's sources may then include "embedded/<name>.h" and call `std::string_view onpar::embedded::<name>()`. The
# bytes are aligned to 64 and followed by a NUL that the view leaves out. <name> must be unique in the program.
#
# <file> is a source file (relative to the current folder), the OUTPUT of a custom command in the current folder, or
# $<TARGET_FILE:library>.
function(onpar_embed target name file)
  if(NOT file MATCHES "^\\$<")
    cmake_path(ABSOLUTE_PATH file)
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}_embedded)
  file(CONFIGURE OUTPUT ${folder}/embedded/${name}.h @ONLY CONTENT [[
#pragma once

#include <cstddef>
#include <string_view>

// NOLINTBEGIN
extern "C" const char onpar_embedded_@name@[];
extern "C" const std::size_t onpar_embedded_@name@_size;
// NOLINTEND

namespace onpar::embedded {
inline std::string_view @name@() { return {onpar_embedded_@name@, onpar_embedded_@name@_size}; }
}  // namespace onpar::embedded
]])
  add_custom_command(
    OUTPUT ${folder}/${name}.cpp
    COMMAND ${CMAKE_COMMAND} -Dname=${name} -Dfile=${file} -Doutput=${folder}/${name}.cpp -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMENT "Embedding ${name}"
    VERBATIM)
  target_sources(${target} PRIVATE ${folder}/${name}.cpp)
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()

# Embeds the files of <folder> that match the patterns. "embedded/<name>.h" then has `onpar::embedded::<name>()`, which
# gives each file's path within <folder>, and its bytes.
function(onpar_embed_files target name folder)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  file(GLOB paths CONFIGURE_DEPENDS RELATIVE ${folder} ${ARGN})
  foreach(path IN LISTS paths)
    string(MAKE_C_IDENTIFIER ${name}_${path} each)
    string(REGEX REPLACE "_+" "_" each ${each})
    onpar_embed(${target} ${each} ${folder}/${path})
    string(APPEND includes "#include \"embedded/${each}.h\"\n")
    string(APPEND rows "{\"${path}\", ${each}()}, ")
  endforeach()
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${target}_embedded/embedded/${name}.h @ONLY CONTENT [[
#pragma once

#include <utility>
#include <vector>

@includes@
namespace onpar::embedded {
inline std::vector<std::pair<std::string_view, std::string_view>> @name@() { return {@rows@}; }
}  // namespace onpar::embedded
]])
endfunction()

# The build runs this file as a script to write the source. The assembler reads the bytes itself, unseen by the compiler,
# so the source carries their digest: a compiler cache then cannot answer with an older file's object.
if(CMAKE_SCRIPT_MODE_FILE)
  file(SHA256 ${file} digest)
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
asm(R"(
  /* @digest@ */
  .pushsection .rodata
  .global onpar_embedded_@name@, onpar_embedded_@name@_size
  .hidden onpar_embedded_@name@, onpar_embedded_@name@_size
  .balign 64
onpar_embedded_@name@:
  .incbin "@file@"
1:
  .byte 0
  .balign 8
onpar_embedded_@name@_size:
  .quad 1b - onpar_embedded_@name@
  .popsection
)");
]])
  file(TOUCH ${output})
endif()
