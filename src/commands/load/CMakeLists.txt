onpar_folder(USES base system result gpu certificate report delivery
             LINKS Boost::headers Boost::url OpenSSL::SSL simdjson::simdjson)
