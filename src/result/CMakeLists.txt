onpar_folder(USES base)
set_source_files_properties(document.cpp PROPERTIES COMPILE_DEFINITIONS ONPAR_VERSION="${PROJECT_VERSION}")
