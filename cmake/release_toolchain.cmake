# Builds for glibc 2.28 on ONPAR_ARCH (x86_64 or aarch64), with what scripts/release-libraries gathered.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ONPAR_ARCH)
set(cache $ENV{HOME}/.cache/onpar/release)
if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cache $ENV{XDG_CACHE_HOME}/onpar/release)
endif()
set(ONPAR_STATIC_LIBRARIES ${cache}/libraries-${ONPAR_ARCH})
set(ONPAR_NVCC ${cache}/gcc-14-x86_64/bin/nvcc)
set(ONPAR_NVCC_OPTIONS -ccbin ${cache}/gcc-14-x86_64/bin/x86_64-conda-linux-gnu-g++)

set(CMAKE_CXX_COMPILER ${cache}/gcc-14-${ONPAR_ARCH}/bin/${ONPAR_ARCH}-conda-linux-gnu-g++)
set(CMAKE_CXX_FLAGS_INIT "-ffunction-sections -fdata-sections -fPIE -fstack-protector-strong -D_FORTIFY_SOURCE=2")
string(APPEND CMAKE_CXX_FLAGS_INIT " -ffile-prefix-map=${cache}/= -ffile-prefix-map=${CMAKE_SOURCE_DIR}/=")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-pie -s -static-libstdc++ -static-libgcc -Wl,--gc-sections,--exclude-libs,ALL,-z,relro,-z,now")

if(ONPAR_ARCH STREQUAL aarch64)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR aarch64)
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${cache}/gcc-14-aarch64/aarch64-conda-linux-gnu/sysroot)
  # Characters and arithmetic as on x86-64, so that both give the same answer.
  string(APPEND CMAKE_CXX_FLAGS_INIT " -fsigned-char -ffp-contract=off -Wno-psabi")
endif()
