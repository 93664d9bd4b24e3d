include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)

onpar_folder(USES base system hardware result fabric gpu node)
target_compile_options(onpar_bench PRIVATE -fopenmp-simd)  # Only the pragma, with no OpenMP library.
onpar_embed_kernels(onpar_bench bench_kernels gpu/kernels.cu)
