include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)

onpar_folder(USES base system hardware result fabric gpu node)
onpar_embed_kernels(onpar_bench bench_kernels gpu/kernels.cu)

if(ONPAR_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fakes ${PROJECT_BINARY_DIR}/tests/fakes)
endif()
