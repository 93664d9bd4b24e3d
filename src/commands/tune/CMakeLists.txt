onpar_folder(USES base system result workers guard joblog fabric certificate report views delivery record diagnose bench load)

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
foreach(library binder tuner_plugin)
  onpar_embed(onpar_tune ${library} $<TARGET_FILE:onpar_${library}>)
  add_dependencies(onpar_tune onpar_${library})
endforeach()
