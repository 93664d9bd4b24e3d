onpar_folder(USES base system result trace gpu node recording LINKS ${RE2_LIBRARY} ${CMAKE_DL_LIBS} util)

add_subdirectory(../injection injection)
include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
onpar_embed(onpar_record injection_library $<TARGET_FILE:onpar_injection>)
add_dependencies(onpar_record onpar_injection)
