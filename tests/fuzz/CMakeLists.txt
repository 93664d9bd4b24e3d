# FOLDER_READER_fuzzer.cpp fuzzes a reader of src/FOLDER, starting from seeds/FOLDER_READER. Every build replays the
# seeds as a test; the fuzz preset links libFuzzer instead.
add_custom_target(fuzzers)
add_library(fuzz_replay STATIC replay.cpp)

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM target)
  string(REGEX MATCH "^(([a-z]+).*)_fuzzer$" matched ${target})
  add_executable(${target} ${source})
  target_link_libraries(${target} PRIVATE onpar_${CMAKE_MATCH_2})
  add_dependencies(fuzzers ${target})
  if(ONPAR_FUZZ)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${target} PRIVATE fuzz_replay)
    add_test(NAME ${target} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${CMAKE_MATCH_1})
  endif()
endforeach()
