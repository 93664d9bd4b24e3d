include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)

onpar_folder(USES base system hardware result fabric gpu node)
onpar_embed_kernels(onpar_bench bench_kernels gpu/kernels.cu)
