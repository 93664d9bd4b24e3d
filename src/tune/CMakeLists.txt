onpar_folder(USES base system result joblog fabric gpu certificate diagnose bench LINKS SQLite::SQLite3)

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
foreach(module onpar_bind onpar_prefetch sitecustomize)
  onpar_embed(onpar_tune ${module}_py python/${module}.py)
endforeach()

add_subdirectory(../tuner_plugin tuner_plugin)
onpar_embed(onpar_tune tuner_plugin $<TARGET_FILE:onpar_tuner_plugin>)
add_dependencies(onpar_tune onpar_tuner_plugin)
