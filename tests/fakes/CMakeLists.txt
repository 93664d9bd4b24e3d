# One library that stands in for the CUDA driver, NVML, cuBLASLt and NCCL.
add_library(fake_gpu MODULE cuda.cpp libraries.cpp nccl.cpp)
target_include_directories(fake_gpu PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(fake_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
