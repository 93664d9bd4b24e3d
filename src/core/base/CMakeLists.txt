onpar_folder(LINKS Boost::headers date::date LibArchive::LibArchive libcsv::libcsv PkgConfig::isal PkgConfig::utf8proc simdjson::simdjson)
target_link_libraries(onpar_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json tl::expected Threads::Threads)
