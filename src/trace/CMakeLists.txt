onpar_folder(USES base system result LINKS simdjson::simdjson SQLite::SQLite3)
