#include "gpu/fatbin.h"

#include <cstring>

#include <elf.h>
#include <gmock/gmock.h>

namespace onpar::gpu {
namespace {

using namespace testing;
using namespace std::string_literals;

template <typename T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string image(uint32_t kind, uint32_t architecture) {
  return bytes_of(std::array<uint32_t, 10>{kind, 32, 8, 0, 0, 0, 0, architecture});
}

std::string container(const std::string& images) {
  return bytes_of(std::array<uint32_t, 4>{0xBA55ED50, 16 << 16 | 1, static_cast<uint32_t>(images.size())}) + images;
}

std::string library_with(const std::string& section) {
  const std::string names = ".nv_fatbin\0.names\0"s;
  constexpr size_t start = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Shdr);
  Elf64_Ehdr file{.e_shoff = sizeof(Elf64_Ehdr), .e_shnum = 2, .e_shstrndx = 0};
  std::memcpy(file.e_ident, ELFMAG, SELFMAG);
  file.e_ident[EI_CLASS] = ELFCLASS64;
  return bytes_of(file) + bytes_of(Elf64_Shdr{.sh_name = 11, .sh_offset = start}) +
         bytes_of(Elf64_Shdr{.sh_offset = start + names.size(), .sh_size = section.size()}) + names + section;
}

DeviceCode code_in(const std::string& file) {
  return device_code_of([&](uint64_t offset, std::span<char> buffer) {
    return offset <= file.size() && file.copy(buffer.data(), buffer.size(), offset) == buffer.size();
  });
}

TEST(Fatbin, ListsMachineCodeAndPtxAcrossPaddedContainers) {
  const DeviceCode code =
      code_in(library_with(container(image(2, 80) + image(1, 80)) + std::string(16, '\0') + container(image(2, 90))));
  EXPECT_THAT(code.machine_code, ElementsAre(80, 90));
  EXPECT_THAT(code.ptx, ElementsAre(80));
}

// Half a list would say that an architecture is missing.
TEST(Fatbin, ADamagedFileHasNoDeviceCode) {
  const std::string whole = library_with(container(image(1, 80)) + container(image(2, 90)));
  for (size_t length = 0; length + 8 < whole.size(); ++length)
    EXPECT_THAT(code_in(whole.substr(0, length)).ptx, IsEmpty());
}

}  // namespace
}  // namespace onpar::gpu
