onpar_folder(USES base system result joblog certificate LINKS SQLite::SQLite3)

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
foreach(module onpar_bind onpar_prefetch sitecustomize)
  onpar_embed(onpar_tune ${module}_py python/${module}.py)
endforeach()
