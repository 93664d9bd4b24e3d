onpar_folder(USES base system hardware result LINKS simdjson::simdjson)

# Without NDEBUG, simdjson asserts at every token. With -O3 too, a large trace takes a tenth less time.
if(CMAKE_CXX_FLAGS_RELEASE STREQUAL "-O2")
  target_compile_options(onpar_trace PRIVATE -O3 -DNDEBUG)
endif()
