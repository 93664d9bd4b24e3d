onpar_folder(USES base system result gpu LINKS Boost::headers OpenSSL::SSL simdjson::simdjson)
