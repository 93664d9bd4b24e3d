onpar_folder(USES base system gpu guard result trace joblog node failure recording delivery LINKS ${RE2_LIBRARY} ${CMAKE_DL_LIBS} util)

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
onpar_embed(onpar_record injection_library $<TARGET_FILE:onpar_injection>)
add_dependencies(onpar_record onpar_injection)

set(python ${PROJECT_SOURCE_DIR}/src/plugins/python)
onpar_embed(onpar_record sitecustomize_py ${python}/sitecustomize.py)
onpar_embed_files(onpar_record job_module ${python} onpar_job/*.py)
onpar_embed_files(onpar_record changes_module ${python} onpar_changes/*.py onpar_prefetch.py)
